"""The simulation engine: the kernel and the plant, compiled together, one candidate in each SIMD lane."""

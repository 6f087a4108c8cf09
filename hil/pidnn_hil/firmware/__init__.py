"""Processor in the loop: the C export as firmware, on an emulated Cortex-M4F or on a real board."""

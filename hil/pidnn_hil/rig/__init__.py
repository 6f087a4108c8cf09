"""A simulated plant with its instruments, its scenario and its faults."""

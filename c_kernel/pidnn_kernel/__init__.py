"""The control law in C, its binding, and what the tuner and the runtime both need."""

__version__ = "0.1.0"

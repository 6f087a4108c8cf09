"""A controller as source code for PLCs and microcontrollers, as an FMU, or as a Linux service."""

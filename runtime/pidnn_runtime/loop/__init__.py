"""The fixed-rate loop, and what surrounds it in `pidnn run`."""

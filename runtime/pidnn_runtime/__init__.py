"""The fixed-rate loop, links to devices, and exports."""

"""Fixed-step integration of differential equations, chosen against an accurate solver."""

"""The kinds of model behind a plant: linear, equations, Python and FMU."""

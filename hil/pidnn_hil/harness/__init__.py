"""A controller against a plant, with a verdict."""

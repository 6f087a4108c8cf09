"""What the user asks of a tune: goals, model error, structure and scenarios."""

"""From logged data to a plant file."""

"""Where a plant rests: operating points, and how they are found."""

"""Linear models as sums of state-space blocks: sampling, shared modes, time scales and fits to step responses."""

"""Plants, simulation, optimizers, tuning, analysis, identification and reports."""

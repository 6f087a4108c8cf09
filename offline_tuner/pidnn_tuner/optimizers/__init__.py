"""Population optimizers behind one driver, with checkpoints and parallel evaluation."""

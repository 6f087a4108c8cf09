"""What the linear plant and the linear loop say: diagnosis, stability, peaks and margins."""

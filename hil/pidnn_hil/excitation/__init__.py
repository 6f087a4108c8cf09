"""Plant tests that produce a log for identification."""

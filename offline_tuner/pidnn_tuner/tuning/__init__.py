"""Tuning: the scenarios, the search, and the verdict on its result."""

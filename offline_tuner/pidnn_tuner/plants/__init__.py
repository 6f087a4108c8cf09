"""Plants: from files and from Python, sampled, trimmed and linearised."""

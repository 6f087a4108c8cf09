"""The one reader for logs, traces and disturbance files."""

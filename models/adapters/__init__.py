"""Models that are written in plain Python, a click at a time."""

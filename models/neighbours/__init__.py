"""Models that look up similar recent sessions."""

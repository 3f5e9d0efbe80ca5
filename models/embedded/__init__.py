"""Models that run in this process, downloaded by name and converted once."""

"""One HTML page that says how a version scores, what the compile changed, and where it fails."""

"""From files to documents: a reader for each format, and what finds, spreads and remembers their work."""

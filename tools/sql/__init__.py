"""A database that can only be read, and only as far as its lists and filters allow."""

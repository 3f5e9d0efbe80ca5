"""Functions that a program may call, and their declared effects."""

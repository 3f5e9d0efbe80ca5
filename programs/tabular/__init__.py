"""The parts of the `sql` program."""

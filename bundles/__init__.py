"""A compiled program as a folder of JSON and weights."""

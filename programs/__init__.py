"""The built-in DSPy modules."""

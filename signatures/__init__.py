"""Typed DSPy signatures and the values that they carry."""

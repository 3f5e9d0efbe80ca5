"""Checks on what goes into an assistant and what comes out."""

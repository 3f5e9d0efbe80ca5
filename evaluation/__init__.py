"""Metrics, per-example records and paired statistics."""

"""Reasoning strategies that take several calls, and the settings that choose among all strategies."""

"""Conversations, what fits in a prompt, and long-term facts."""

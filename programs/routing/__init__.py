"""The stages of the router."""

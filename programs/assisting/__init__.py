"""The parts of the assistant."""

"""For a file of tests that compile often and read no trace. Importing the fixture applies it to all of them."""

import pytest


@pytest.fixture(autouse=True)
def few_traces(monkeypatch):
    """Writing the usual twenty is a large part of a scripted compile."""
    monkeypatch.setattr("honed.experiments.traces.SAMPLE", 1)

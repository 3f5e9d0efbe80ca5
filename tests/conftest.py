import gc
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

import honed.tools.a2a  # noqa: F401  As in the product, it comes before the SDK.

from browsing import browser, page  # noqa: F401
from postgres import postgres_server  # noqa: F401
from support import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# No test may send work to a developer's own cluster.
os.environ.pop("HONED_CLUSTER", None)
gc.set_threshold(50_000)


def pytest_collection_finish():
    """Every library is imported by now, and each full collection would walk them all again."""
    gc.freeze()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """MLflow takes seconds to create its tables, so tests start from a copy."""
    from honed.experiments import tracking

    home = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HONED_HOME", str(home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        tracking.connect()
    return home


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in a new folder, and has no provider's key or address in its environment."""
    monkeypatch.chdir(tmp_path)
    for name in ("HONED_HOME", "HONED_STORE", "MLFLOW_TRACKING_URI", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("honed.models.pacing.FIRST_WAIT", 0.01)
    monkeypatch.setattr("honed.tools.calling.FIRST_WAIT", 0.001)
    return tmp_path


@pytest.fixture
def store(project, empty_store):
    shutil.copytree(empty_store, project / ".honed")


@pytest.fixture
def server():
    with Server() as running:
        yield running

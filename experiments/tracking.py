"""The connection to MLflow: a team's server, or the project's own SQLite store. No global setting is touched."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from honed.core import settings
from honed.core.errors import HonedError, describe
from honed.core.files import write_bytes

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
ARTIFACTS = "artifacts"
_LOCATION = "location.txt"


def chosen_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def uri() -> str:
    return chosen_uri() or f"sqlite:///{(settings.home() / DATABASE).as_posix()}"


def is_server() -> bool:
    return uri().startswith(("http://", "https://"))


def exists() -> bool:
    return bool(chosen_uri()) or (settings.home() / DATABASE).exists()


def shown_uri() -> str:
    """The address without any login in it."""
    address = urlsplit(uri())
    return uri().replace(address.netloc, address.netloc.rpartition("@")[2], 1)


def check_server() -> None:
    """Fail at once if the chosen store cannot be used. MLflow itself would retry for minutes."""
    if is_server():
        from mlflow.exceptions import MlflowException
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        try:
            http_request(
                get_default_host_creds(uri()), "/health", "GET", max_retries=0, timeout=10, raise_on_status=False
            )
        except MlflowException:
            raise HonedError(f"MLflow at {shown_uri()} cannot be reached. Check MLFLOW_TRACKING_URI.") from None
    if chosen_uri():
        with explained():
            _client().search_registered_models(max_results=1)


def connect() -> "MlflowClient":
    check_server()
    with explained():
        return _client()


@contextmanager
def locked() -> Iterator[None]:
    """Keep this project's other processes out. Two that create a SQLite store at once break it for good."""
    settings.home().mkdir(parents=True, exist_ok=True)
    with FileLock(settings.home() / "mlflow.lock", is_singleton=True):
        yield


@contextmanager
def explained() -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        raise HonedError(
            f"MLflow at {shown_uri()} failed: {describe(error).replace(uri(), shown_uri())[:300]}"
        ) from error


def experiment_id(client: "MlflowClient", name: str) -> str:
    with locked():
        if (found := client.get_experiment_by_name(name)) is None:
            # A server decides for itself where artifacts go.
            location = None if is_server() else str(settings.home() / ARTIFACTS / name)
            return client.create_experiment(name, artifact_location=location)
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return found.experiment_id


def safe_name(name: str) -> str:
    """A path such as `steps[0].answer` in the characters that MLflow allows."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)


def _client() -> "MlflowClient":
    from mlflow import MlflowClient

    if is_server():
        return MlflowClient(uri(), uri())
    with locked():
        client = MlflowClient(uri(), uri())
        client.search_registered_models(max_results=1)
        if is_own():
            _follow_move()
    return client


def is_own() -> bool:
    """The project's own store may be chosen by name too, as it has to be for `mlflow.pyfunc.load_model`."""
    file = uri().removeprefix("sqlite:///")
    return file != uri() and Path(file).resolve() == (settings.home() / DATABASE).resolve()


def moved_from() -> str | None:
    """The folder in which the store still has its artifacts, if that is not this project's."""
    note = settings.home() / _LOCATION
    before = note.read_text(encoding="utf-8") if note.exists() else None
    return None if before == str(settings.home() / ARTIFACTS) else before


def _follow_move() -> None:
    """MLflow records artifacts by absolute path, so a moved or copied project would still use its old folder."""
    here, note = str(settings.home() / ARTIFACTS), settings.home() / _LOCATION
    if before := moved_from():
        places = {
            "experiments": ["artifact_location"],
            "runs": ["artifact_uri"],
            "model_versions": ["source", "storage_location"],
            "trace_tags": ["value"],
        }
        with closing(sqlite3.connect(settings.home() / DATABASE, timeout=60)) as database, database:
            for table, column in ((table, column) for table, columns in places.items() for column in columns):
                change = f"UPDATE {table} SET {column} = ? || substr({column}, ?) WHERE instr({column}, ?) = 1"
                database.execute(change, (here, len(before) + 1, before))
    if before or not note.exists():
        write_bytes(note, here.encode())

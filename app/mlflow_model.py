"""A registered version as MLflow's `pyfunc` runs it. Every version's `model.py` imports this class by its name."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy
import mlflow
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.pyfunc import PythonModel
from mlflow.tracking._model_registry.utils import _get_registry_uri_from_context

from honed.app.serving.refusals import Refusal
from honed.app.serving.turning import for_client
from honed.app.serving.versions import Version
from honed.bundles.bundle import Bundle
from honed.core.errors import BundleError, HonedError, InputError
from honed.experiments import tracking
from honed.experiments.model_from_code import INDEX_RUN, UNUSED
from honed.experiments.registry import Registry
from honed.programs.offered import offered


class HonedModel(PythonModel):
    """Nothing in a request says who calls, so the caller is nobody unless the app's own code names one."""

    _skip_type_hint_validation = True

    def __init__(self, code_file: str) -> None:
        self._folder = Path(code_file).resolve().parent

    def load_context(self, context: Any) -> None:
        bundle, model = Bundle(self._folder), Model.load(self._folder)
        name, needs_index = bundle.manifest.name, bundle.lacks_index and not bundle.shelf.pointer()
        if needs_index:
            if not (registry := _registry(name)):
                raise BundleError(f"The index of {name} is in MLflow. Set MLFLOW_TRACKING_URI to its store.")
            registry.bring_index(bundle, model.metadata[INDEX_RUN])
        if bundle.manifest.acting.file:
            bundle.ref = _ref(name, model.run_id)
        # MLflow has just run this folder's `model.py`, so whoever loads it has already trusted its author.
        self._version = Version.load(bundle, trust=True)
        self._texts = [name for name, kind in offered(self._version.program).inputs.items() if kind is str]
        self.program: dspy.Module = self._version.program

    def predict(self, context: Any, model_input: Any, params: Any = None) -> list[dict[str, Any]]:
        """Each row's outputs, in order. All rows are checked before any is run."""
        given = model_input.to_dict("records") if hasattr(model_input, "columns") else model_input
        try:
            rows = [self._inputs(row) for row in self._spread(_plain(given if isinstance(given, list) else [given]))]
            results = [self.program(**row) for row in rows]
        except (Refusal, InputError) as error:
            # The scoring server tells its client the message of this kind of error only.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return [for_client(each, self._version)[0] for each in results]

    def _spread(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """MLflow hands over a dict of columns, which it also makes of `instances`, as one row of lists."""
        if len(rows) == 1 and any(isinstance(rows[0].get(name), list) for name in self._texts):
            with suppress(ValueError):
                return pd.DataFrame(rows[0]).to_dict("records")
        return rows

    def _inputs(self, row: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in row.items() if name != UNUSED and not _blank(value)}
        return self._version.shape.checked(given)


def _registry(name: str) -> Registry | None:
    """The store that MLflow was pointed at, or else the project's. Asked blindly, MLflow would create one."""
    if uri := mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else _get_registry_uri_from_context():
        return Registry(name, client=mlflow.MlflowClient(uri, mlflow.get_registry_uri()))
    return Registry(name) if tracking.exists() else None


def _ref(name: str, run_id: str) -> str | None:
    """A paused run goes on by this, once the folder that MLflow downloaded is gone."""
    with suppress(HonedError):
        for each in registry.versions() if (registry := _registry(name)) else ():
            if each.run_id == run_id:
                return f"{name}/{each.version}"
    return None


def _blank(value: Any) -> bool:
    """A table has a gap where one row leaves out an input that another gives."""
    return pd.isna(value) is True


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value

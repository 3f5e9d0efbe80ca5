"""The few files beside a registered bundle that make it an MLflow model from code.

`mlflow.pyfunc.save_model` would load the model to write them, and record where it lay.
"""

import platform
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import dspy
import yaml
from mlflow import MlflowClient
from mlflow.models import Model, ModelSignature
from mlflow.pyfunc import add_to_model
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from honed.programs.offered import offered, own_signature

INDEX_RUN, UNUSED = "honed_index_run", "_unused"

_SCALARS = {str: DataType.string, bool: DataType.boolean, int: DataType.long, float: DataType.double}
_CODE = '''"""Loads the Honed bundle in this folder."""

from importlib.util import find_spec

from mlflow.models import set_model

if not find_spec("honed"):
    raise ImportError("Install Honed from its repository, not from PyPI, and use --env-manager local.")

from honed.app.mlflow_model import HonedModel

set_model(HonedModel(__file__))
'''
_NOTE = "# Honed is needed too. Install it from its repository: a package of that name on PyPI is somebody else's."


def log_model(client: MlflowClient, run_id: str, program: dspy.Module, index_run: str | None) -> None:
    """The bundle's manifest lists its own files, so these change no checksum, and no export takes them along."""
    metadata = {INDEX_RUN: index_run} if index_run else None
    model = Model(run_id=run_id, signature=signature_of(program), metadata=metadata)
    environments = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    add_to_model(model, "mlflow.pyfunc.model", model_code_path="model.py", **environments)
    python, pins = platform.python_version(), [f"{name}=={version(name)}" for name in ("mlflow", "dspy")]
    conda = {"name": "honed", "channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    virtual = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    files = {
        "MLmodel": model.to_yaml(),
        "model.py": _CODE,
        "requirements.txt": "\n".join([_NOTE, *pins, ""]),
        environments["conda_env"]: yaml.safe_dump(conda),
        environments["python_env"]: yaml.safe_dump(virtual),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        client.log_artifacts(run_id, folder, "bundle")


def signature_of(program: dspy.Module) -> ModelSignature | None:
    found = offered(program)
    inputs = [_spec(name, kind, name not in found.optional) for name, kind in found.inputs.items()]
    kinds = {type(each.type) for each in inputs}
    if AnyType in kinds and Array not in kinds:
        # Unless some column is an array, MLflow spreads a list or an object in a lone dict over many rows.
        inputs.append(ColSpec(Array(AnyType()), UNUSED, required=False))
    outputs = [_spec(name, kind, own_signature(program) is not None) for name, kind in found.outputs.items()]
    return ModelSignature(Schema(inputs), Schema(outputs) if outputs else None) if inputs else None


def _spec(name: str, kind: Any, required: bool) -> ColSpec:
    """MLflow refuses a gap in a column of arrays, even in an optional one."""
    column = _column(kind)
    return ColSpec(AnyType() if isinstance(column, Array) and not required else column, name, required=required)


def _column(kind: Any) -> Any:
    """Only the outer type, since the program checks the rest, and says better what is wrong."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType, Literal):
        kinds = {type(each) if origin is Literal else each for each in parts} - {NoneType}
        return _column(kinds.pop()) if len(kinds) == 1 else AnyType()
    if origin in (list, tuple, set, Sequence):
        return Array(AnyType())
    return _SCALARS.get(origin, AnyType()) if isinstance(origin, type) else AnyType()

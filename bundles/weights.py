"""What a program's trained parts have learned, in one file of arrays."""

import zipfile
from pathlib import Path

import dspy
import numpy as np

from honed.core.errors import BundleError
from honed.core.parts import fittables
from honed.core.protocols import Weights

WEIGHTS = "weights.npz"


def write_weights(folder: Path, program: dspy.Module) -> None:
    """There is no file if nothing was learned."""
    parts = fittables(program).items()
    if arrays := {f"{path}/{name}": array for path, part in parts for name, array in part.weights.items()}:
        np.savez(folder / WEIGHTS, allow_pickle=False, **arrays)


def read_weights(folder: Path) -> Weights:
    """Each array's name begins with the path of its part and a slash."""
    try:
        with np.load(folder / WEIGHTS, allow_pickle=False) as stored:
            return Weights(**stored)
    except (ValueError, zipfile.BadZipFile) as error:
        raise BundleError(f"The bundle in {folder} is damaged: {WEIGHTS} is unreadable.") from error

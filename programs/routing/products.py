"""Keeping small matrix products on one core.

The threads of a BLAS library spin while they wait. When the cores have other work, as on a busy server, that makes a
small product several times slower than one thread would be.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

THREADED_ROWS = 4000


def times(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`vectors @ rows.T` for a few vectors, reading the rows once. No result depends on the other vectors."""
    return np.ascontiguousarray(np.vecdot(rows[:, None], vectors).T)


def threads_for(rows: int) -> AbstractContextManager[Any]:
    """For a fit on so many rows."""
    return nullcontext() if rows >= THREADED_ROWS else _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> Any:
    # SciPy brings a library of its own, which has to be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

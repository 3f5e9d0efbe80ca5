"""Sharing work out over a Ray cluster. With none joined, `spread` is `map`."""

import os
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, TypeVar

from honed.core.errors import ClusterError, HonedError, InputError
from honed.core.threads import ordered

if TYPE_CHECKING:
    from honed.core.cluster.crew import Crew

T = TypeVar("T")
R = TypeVar("R")

VARIABLE = "HONED_CLUSTER"

_crew: "ContextVar[Crew | None]" = ContextVar("honed_crew", default=None)


@contextmanager
def joined(address: str | None = None) -> Iterator[None]:
    """Inside this block, work is spread over the cluster at the address, or else over the one in the environment."""
    if _crew.get() or not (address := address or os.environ.get(VARIABLE)):
        yield
        return
    try:
        from honed.core.cluster.crew import hired
    except ModuleNotFoundError as error:
        raise InputError("A cluster needs Ray. Run: pip install ray") from error
    with hired(address) as crew:
        token = _crew.set(crew)
        try:
            yield
        except ClusterError as error:
            raise HonedError(f"{error} Run the same command again to resume.") from None
        finally:
            _crew.reset(token)


def workers() -> int:
    """How many there are to spread work over, which is none outside a cluster."""
    return crew.size if (crew := _crew.get()) else 0


def spread(
    work: Callable[[T], R],
    items: Iterable[T],
    *,
    lanes: int = 1,
    most: int | None = None,
    home: Callable[[T], Hashable] | None = None,
) -> Generator[R, None, None]:
    """`map`, with `lanes` items at a time on each worker and `most` in all. An item is run again if its worker dies.

    An item goes, if it can, where the last one with the same `home` went, since that worker has results to reuse.
    What a worker asks of the driver runs in the context of this call.
    """
    if not (crew := _crew.get()):
        return ordered(work, items, 1)
    shift, threads, context = crew.shift(lanes), lanes * crew.size, copy_context()

    def run(item: T) -> R:
        return context.copy().run(shift.run, work, item, home(item) if home else None)

    return ordered(run, items, min(threads, most or threads), crew.stop)

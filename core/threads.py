"""Running work on other threads, in the context of the one that asks."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start the work in the current context, on a thread that does not keep the process alive."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def ordered(
    work: Callable[[T], R], items: Iterable[T], threads: int, on_interrupt: Callable[[], None] = lambda: None
) -> Generator[R, None, None]:
    """`map` on threads, which takes items only a little ahead. When one raises, no more are begun.

    At a Ctrl-C, `on_interrupt` can cut short the work that is then waited for.
    """
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        on_interrupt()
        raise
    finally:
        # Calls in flight are paid for, so their replies are waited for and stored. A second Ctrl-C gives up on them.
        pool.shutdown(cancel_futures=True)

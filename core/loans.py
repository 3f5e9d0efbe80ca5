"""Letting go of a user's imported code, and of what it started, once no loaded version needs it."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from honed.core.threads import in_background


class Loan:
    """The code stays for as long as something refers to this."""


_loans: weakref.WeakValueDictionary[str, Loan] = weakref.WeakValueDictionary()
_closers: dict[str, ExitStack] = {}
_for_good: set[Loan] = set()
# Weakly, since a connection that is opened during a load keeps a copy of the context.
_borrower: ContextVar[weakref.ref[set[Loan]]] = ContextVar("honed_borrower")
_importing: ContextVar[str] = ContextVar("honed_importing", default="")
_lock = threading.Lock()


@contextmanager
def borrowing() -> Iterator[set[Loan]]:
    """Code that is loaded in this block stays while the set does. Any other stays until the process ends."""
    token = _borrower.set(weakref.ref(loans := set[Loan]()))
    try:
        yield loans
    finally:
        _borrower.reset(token)


def lend(package: str, unload: Callable[[], None]) -> None:
    with _lock:
        if (loan := _loans.get(package)) is None:
            loan = _loans[package] = Loan()
            _closers.setdefault(package, ExitStack())
            # The last reference may go on an event loop, or in the collector while this lock is held.
            weakref.finalize(loan, in_background, lambda: _end(package, unload)).atexit = False
        borrower = _borrower.get(lambda: None)()
        (_for_good if borrower is None else borrower).add(loan)


@contextmanager
def importing(package: str) -> Iterator[None]:
    token = _importing.set(package)
    try:
        yield
    finally:
        _importing.reset(token)


def close_with_code(close: Callable[[], None]) -> None:
    """For something that a user's file makes as it is imported."""
    if closers := _closers.get(_importing.get()):
        closers.callback(close)


def _end(package: str, unload: Callable[[], None]) -> None:
    with _lock:
        if package in _loans or not (closers := _closers.pop(package, None)):
            return
        unload()
    closers.close()

"""Errors whose message is all that a user needs: what is wrong, where, and how to mend it."""

import difflib
from collections.abc import Iterable


class HonedError(Exception):
    """Shown to the user as one message, with no traceback."""


class InputError(HonedError):
    """A file, setting or argument that the user has to mend."""


class BundleError(HonedError):
    """A stored program or index that cannot be used as it is."""


class Halt(BaseException):
    """Ends a run from inside a module.

    DSPy's optimizers and agents swallow any ordinary exception and carry on, so this is not one.
    """


class BudgetReached(Halt):
    """The next step would go past a limit of the budget."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"The budget's {limit} limit was reached.")
        self.limit = limit


class Cancelled(Halt):
    """The run's owner no longer wants its result."""


class OutOfTime(Halt):
    """The run's deadline has passed."""


class Refused(Halt):
    """The program tried something that must not happen while it is being scored."""


class ClusterError(Halt):
    """The cluster cannot do the work. That is no row's fault, even if a row set the work off."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or else lists them."""
    known = list(known)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known)}."


def describe(error: BaseException) -> str:
    """One line for an error that may come from a library or from the user's own code."""
    text = " ".join(str(error).split())
    return text if isinstance(error, HonedError | Halt) else f"{type(error).__name__}: {text}"

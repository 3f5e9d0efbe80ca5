"""The run: who is calling, in which mode, under what budget, and who is listening."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import dspy

from honed.core.budget import Budget
from honed.core.errors import Cancelled, OutOfTime


@dataclass(frozen=True)
class Caller:
    """The person or service on whose behalf a program runs. By default nobody, with no role."""

    user: str | None = None
    roles: frozenset[str] = frozenset()
    tenant: str | None = None


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.usd + other.usd,
        )


@dataclass(frozen=True)
class Event:
    """A finished step of a program."""

    kind: Literal["stage", "lm", "tool", "write", "replay", "threshold", "private", "guard", "text"]
    """`write` is a write that was simulated, and `replay` any reused work, with the time that it first took.

    `private` says that what follows may hold something for this caller alone. `guard` names one that fired, and
    `text` is a piece of an assistant's answer.
    """
    name: str
    started: float
    """Seconds since the epoch."""
    seconds: float
    inputs: Any
    outputs: Any
    usage: Usage = Usage()
    reused: bool = False
    """This compile has done the same work before."""
    confidence: float | None = None
    """The geometric mean of the probabilities of a model's tokens, or the score that a threshold was given."""
    openings: Mapping[str, float] = field(default_factory=dict)
    """The tokens that a model was likeliest to begin with, and their probabilities, if it says."""

    @classmethod
    def private(cls, source: str) -> "Event":
        return cls("private", source, time.time(), 0.0, None, None)


@dataclass(frozen=True)
class Errand:
    """A client's own task. The agents' runs that serve it are recorded so that any process can find them by it."""

    id: str
    conversation: str
    run_ids: Iterator[str]


@dataclass(frozen=True)
class Run:
    caller: Caller = Caller()
    mode: Literal["live", "compile", "shadow"] = "live"
    """`compile` covers all scoring against labels, and `shadow` a copy of live traffic. Neither may write."""
    budget: Budget | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    deadline: float | None = None
    """On the monotonic clock."""
    sink: Callable[[Event], None] | None = None
    streaming: bool = False
    """The sink wants an answer piece by piece."""
    memo: dict[Any, Any] | None = None
    """Results of pure work. With None, nothing is reused from other work, not even a model's stored reply."""
    tab: Any = None
    """The compile's `honed.models.tab.Tab`, where replies are stored."""
    results: Sequence[Mapping[str, Any]] = ()
    """What tools return for the row being scored: `name`, perhaps `arguments`, and `result` or `error`."""
    meter: Any = None
    """The `honed.programs.acting.limits.Meter` of the agent that is running, which an agent inside it draws on."""
    swap: Any = None
    """The `honed.data.originals.Swap` between that row's placeholders and its personal data."""
    relayed: bool = False
    """A model wrote the message, and not the user, so a yes in it confirms nothing."""
    errand: Errand | None = None
    driver: Callable[..., Any] | None = None
    """On a cluster's worker, the way to call a function in the process that holds the budget."""

    @property
    def seconds_left(self) -> float:
        return math.inf if self.deadline is None else max(self.deadline - time.monotonic(), 0.0)

    def check(self) -> None:
        """Stop here if the run was cancelled or is out of time."""
        if self.cancelled.is_set():
            raise Cancelled("The run was cancelled.")
        if not self.seconds_left:
            raise OutOfTime("The run is out of time.")
        if self.budget:
            self.budget.check_time()

    def replayed(self, name: str, seconds: float) -> None:
        """Report work that was reused, so that the time of a row can still be told."""
        self.emit(Event("replay", name, time.time(), seconds, None, None, reused=True))

    def private(self, source: str) -> None:
        """Say that what follows may hold something for this caller alone."""
        self.emit(Event.private(source))

    def emit(self, event: Event) -> None:
        if self.sink:
            self.sink(event)


def current_run() -> Run:
    # It travels in dspy.context, because a ContextVar of our own is lost in DSPy's worker threads.
    return dspy.settings.get("honed_run") or Run()


@contextmanager
def running(**changes: Any) -> Iterator[Run]:
    """Continue the current run with some of its fields changed."""
    run = replace(current_run(), **changes)
    with dspy.context(honed_run=run):
        yield run


@contextmanager
def listening() -> Iterator[list[Event]]:
    """Collect the events inside this block, which still reach the run's own sink."""
    outer, heard = current_run(), list[Event]()

    def sink(event: Event) -> None:
        heard.append(event)
        outer.emit(event)

    with running(sink=sink):
        yield heard


def caller(
    user: str | None = None, *, roles: Iterable[str] | str = (), tenant: str | None = None
) -> AbstractContextManager[Run]:
    """Run the programs called inside this block on behalf of one user."""
    return running(caller=Caller(user, frozenset([roles] if isinstance(roles, str) else roles), tenant))

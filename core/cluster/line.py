"""Calls between two processes, either way. What is called can call back, and runs where its caller waits."""

import itertools
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from honed.core.errors import Halt, HonedError, describe
from honed.core.threads import in_background

Ask = Callable[..., Any]
"""Takes a function that the other process can import, and its arguments."""

_asker: ContextVar[Ask] = ContextVar("honed_asker")


class Lost(Halt):
    """The other process is gone. No row is to be blamed for that, so it is no ordinary exception."""


class Message(NamedTuple):
    number: int
    is_reply: bool
    body: bytes
    within: int | None = None
    """The receiver's own call that this one serves."""


@dataclass(frozen=True)
class Outcome:
    """A result or an error, in a form that can be sent."""

    value: Any = None
    error: tuple[type[BaseException], tuple[Any, ...], dict[str, Any]] | None = None

    @classmethod
    def of(cls, work: Callable[[], Any]) -> "Outcome":
        try:
            return cls(work())
        except (HonedError, Halt) as error:
            # Pickle would call the constructor with the finished message.
            return cls(error=(type(error), error.args, vars(error)))
        except BaseException as error:
            return cls(error=(HonedError, (describe(error),), {}))

    def result(self) -> Any:
        if self.error is None:
            return self.value
        kind, args, state = self.error
        error = kind.__new__(kind, *args)
        vars(error).update(state)
        raise error


@dataclass
class _Waiting:
    reply: Future[bytes] = field(default_factory=Future)
    context: Context = field(default_factory=copy_context)
    served: list[Future[None]] = field(default_factory=list)


def asker() -> Ask:
    """Inside a function that the other process called: the way to call that process."""
    return _asker.get()


class Line:
    def __init__(self, send: Callable[[Message], object]) -> None:
        self._send, self._numbers, self._lock = send, itertools.count(), threading.Lock()
        self._waiting: dict[int, _Waiting] = {}
        self._closed: Halt | None = None

    def call(self, function: Callable[..., Any], *args: Any, within: int | None = None) -> Any:
        body, waiting = pickle.dumps((function, args)), _Waiting()
        with self._lock:
            if self._closed:
                raise self._closed
            self._waiting[number := next(self._numbers)] = waiting
        try:
            self._send(Message(number, False, body, within))
            return pickle.loads(waiting.reply.result()).result()
        finally:
            with self._lock:
                del self._waiting[number]
            # What the other side asked for before it died may be paid for. Once it is stored, a retry gets it free.
            wait(waiting.served)

    def receive(self, message: Message) -> None:
        with self._lock:
            waiting = self._waiting.get(message.number if message.is_reply else message.within)  # type: ignore[arg-type]
            if self._closed:
                return
            if message.within is None and not message.is_reply:
                Context().run(in_background, partial(self._serve, message))
            elif waiting and message.is_reply:
                waiting.reply.set_result(message.body)
            elif waiting:
                waiting.served.append(waiting.context.run(in_background, partial(self._serve, message)))

    def close(self, why: Halt) -> None:
        with self._lock:
            self._closed = self._closed or why
            for waiting in (each for each in self._waiting.values() if not each.reply.done()):
                waiting.reply.set_exception(why)

    def _serve(self, message: Message) -> None:
        def answer() -> Outcome:
            function, args = pickle.loads(message.body)
            return function(*args)

        _asker.set(partial(self.call, within=message.number))
        sendable = Outcome.of(partial(pickle.dumps, Outcome.of(answer)))
        if not self._closed:
            self._send(Message(message.number, True, pickle.dumps(sendable) if sendable.error else sendable.value))

"""Showing an output field's text while the model writes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import dspy
from pydantic_core import from_json

from honed.core.errors import InputError, suggest
from honed.core.run import current_run


@dataclass(frozen=True, eq=False)
class _Wish:
    predictor: dspy.Predict
    field: str
    listener: Callable[[str], object]


def streamed(predictor: dspy.Predict, field: str, listener: Callable[[str], object]) -> AbstractContextManager[None]:
    """Inside this block, give the listener each new piece of the field whenever this predictor runs.

    The pieces of one call, joined, are a prefix of the field's value, and all of it if the call succeeds. The listener
    is called in the predictor's thread. If it raises, the model stops, and the predictor raises the same exception.
    """
    if field not in (outputs := predictor.signature.output_fields):
        raise InputError(f'"{field}" is not an output, so it cannot be streamed. {suggest(field, outputs)}')
    return dspy.context(honed_streamed=(*dspy.settings.get("honed_streamed", ()), _Wish(predictor, field, listener)))


class _ListenerFailed(BaseException):
    """Carries a listener's exception past DSPy, which would take it for the model's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Tap:
    """One call of a predictor, and what its listeners have been given of it."""

    def __init__(self, wishes: Sequence[_Wish]) -> None:
        self._given = dict.fromkeys(wishes, "")
        self._plain: str | None = None
        self._open = False
        self.restore: Callable[[str], str] = str
        """From the reply so far to what may be read of it."""
        self.showable: Callable[[str], str] = str
        """From a field's text so far to the part of it that will stay."""

    @property
    def shown(self) -> bool:
        """Whether any text is out, which another attempt would repeat or contradict."""
        return any(self._given.values())

    def open(self, plain: str | None) -> None:
        """Follow the next reply. `plain` names the field that is the whole of it. With None, it is JSON."""
        self._plain, self._open = plain, any(plain in (None, wish.field) for wish in self._given)

    def take(self) -> bool:
        """Whether the caller's reply is the one to follow. Of several candidates, that is the first."""
        was_open, self._open = self._open, False
        return was_open

    def write(self, reply: str) -> None:
        """The reply so far."""
        reply = self.restore(reply)
        self.give({self._plain: reply.strip()} if self._plain else _begun_fields(reply))

    def give(self, values: Mapping[str, Any]) -> None:
        for wish, given in self._given.items():
            value = values.get(wish.field)
            text = self.showable(str(value)) if isinstance(value, str | dspy.Reasoning) else ""
            if len(text) > len(given) and text.startswith(given):
                current_run().check()
                self._given[wish] = text
                try:
                    wish.listener(text[len(given) :])
                except Exception as error:
                    raise _ListenerFailed(error) from None


@contextmanager
def tapping(predictor: Any) -> Iterator[Tap]:
    """Around a predictor's call. The tap stays closed until it is known that the next reply will be kept."""
    tap = Tap([wish for wish in dspy.settings.get("honed_streamed", ()) if wish.predictor is predictor])
    try:
        with dspy.context(honed_tap=tap):
            yield tap
        return
    except _ListenerFailed as failure:
        error = failure.error
    raise error


def taken_tap() -> Tap | None:
    """The tap that this model call should write to, if any."""
    tap = dspy.settings.get("honed_tap")
    return tap if tap and tap.take() else None


def _begun_fields(reply: str) -> dict[str, Any]:
    """What cannot be read yet is given later, once the adapter has parsed the whole reply."""
    _, brace, rest = reply.partition("{")
    try:
        return from_json((brace + rest).encode(errors="replace"), allow_partial="trailing-strings", cache_strings=False)
    except ValueError:
        return {}

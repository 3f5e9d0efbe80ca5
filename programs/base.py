"""What the built-in programs share, and how any module is tied to a gateway."""

import copy
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar, TypeVar

import dspy
from dspy.dsp.utils.settings import main_thread_config
from pydantic import ValidationError

from honed.core.awaiting import awaited
from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.parts import fittables, knobs, predictors, walk
from honed.core.run import Event, current_run, listening
from honed.core.validation import explain, type_adapter
from honed.data.rows import MAX_INPUT_CHARACTERS
from honed.models.gateway import Gateway
from honed.retrieval.index import Index

T = TypeVar("T")

MAX_ITEMS = 10_000


class Stage(dspy.Module):
    """A module whose calls are reported to the run, and whose synchronous logic also serves `acall`."""

    pure: ClassVar[bool] = False
    """Its result depends only on its inputs, settings, weights and index, and on the caller, so a compile reuses it.

    A subclass has to say so again.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
        run, started, clock = current_run(), time.time(), time.perf_counter()
        run.check()
        if run.memo is not None and vars(type(self)).get("pure") and not predictors(self):
            key = (type(self), run.caller, digest([self._state(), args, kwargs]))
            reused = key in run.memo
            if not reused:
                with listening() as inner:
                    fresh = super().__call__(*args, **kwargs)
                gates = [event for event in inner if event.kind in ("threshold", "private")]
                replayed = sum(event.seconds for event in inner if event.kind == "replay")
                run.memo[key] = fresh, time.perf_counter() - clock + replayed, gates
            kept, took, gates = run.memo[key]
            result = copy.deepcopy(kept)
            if reused:
                run.replayed(type(self).__name__, took)
                for event in gates:
                    run.emit(event)
        else:
            reused, result = False, super().__call__(*args, **kwargs)
        seconds = time.perf_counter() - clock
        run.emit(Event("stage", type(self).__name__, started, seconds, kwargs or args, result, reused=reused))
        return result

    async def aforward(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
        return await awaited(partial(self, *args, **kwargs))

    def _state(self) -> list[Any]:
        return [
            {name: value for name, value in vars(self).items() if isinstance(value, str | int | float | None)},
            {path: knob.value for path, knob in knobs(self).items()},
            {path: part.weights.identity for path, part in fittables(self).items()},
            [item.snapshot.id for _, item in walk(self) if isinstance(item, Index)],
        ]


def once(key: Hashable, make: Callable[[], T]) -> T:
    """What `make` gives. A compile makes it only once for each key, whichever candidate asks."""
    if (memo := current_run().memo) is None:
        return make()
    if key not in memo:
        memo[key] = make()
    return memo[key]


def checked(name: str, value: Any) -> str:
    """A program's text input. DSPy only warns about a wrong one, and then calls the model anyway."""
    if not isinstance(value, str):
        raise InputError(f'"{name}" must be text, not {type(value).__name__}.')
    if len(value) > MAX_INPUT_CHARACTERS:
        raise InputError(f'"{name}" is longer than the limit of {MAX_INPUT_CHARACTERS:,} characters.')
    return value.encode(errors="replace").decode()


def checked_list(name: str, value: Any, kind: type[T]) -> list[T]:
    try:
        items = type_adapter(list[kind]).validate_python(value)  # type: ignore[valid-type]
    except ValidationError as error:
        raise InputError(f'"{name}": {explain(error)}') from None
    if len(items) > MAX_ITEMS:
        raise InputError(f'"{name}" has more than the limit of {MAX_ITEMS:,} items.')
    return items


def serve(module: dspy.Module, gateway: Gateway) -> dspy.Module:
    """Make the module call its models through the gateway, from any thread and with no `dspy.configure`.

    It stays an instance of its own class, with its parts at the same paths.
    """
    module.__class__ = _served(module.__class__)
    module._gateway = gateway
    # A part that is entered on its own, as an agent is when its run resumes, needs the gateway too.
    for _, part in walk(module):
        if getattr(type(part), "resumes", False):
            part._gateway = gateway
        if isinstance(part, dspy.Module) and getattr(type(part), "redacts", False):
            gateway.hide = part.hide
    return module


def gateway_of(module: dspy.Module) -> Gateway | None:
    return getattr(module, "_gateway", None)


@contextmanager
def entered(module: dspy.Module) -> Iterator[None]:
    """For each way into a program from an app: its own models answer, and nothing is left in DSPy's settings."""
    gateway, trace = gateway_of(module), dspy.settings.trace
    # Left to itself, DSPy adds every prediction to one trace that all callers share.
    own = [] if trace is main_thread_config.trace else trace
    with gateway.serving() if gateway else nullcontext(), dspy.context(trace=own):
        yield


def _served(original: Any) -> type[dspy.Module]:
    # Not a cache, which would keep every version of a user's class, and all that its file holds.
    if made := vars(original).get("_as_served"):
        return made

    class Served(original):
        def __call__(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
            with entered(self):
                return super().__call__(*args, **kwargs)

        async def acall(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
            return await awaited(partial(self, *args, **kwargs))

    Served.__name__, Served.__qualname__ = original.__name__, original.__qualname__
    Served.__module__, Served.__doc__ = original.__module__, original.__doc__
    original._as_served = Served
    return Served

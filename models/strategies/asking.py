"""The calls that a strategy is made of: for the predictor's outputs, or about them, one at a time or together."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, get_args, get_origin

import dspy

from honed.core.run import Event, current_run, listening, running
from honed.core.threads import in_background
from honed.models.acting import in_words, is_acting
from honed.models.binding import REASONING
from honed.models.compact import meaning_of
from honed.models.entry import ModelEntry
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable

TEMPERATURE = 0.7

_WORKING = frozenset({REASONING, "thought", "next_thought", "provider_state"})
_ASIDE_TOKENS = 96
"""For an embedded model's step or criticism. Left alone, a small one goes on until it has no room."""

Outputs = dict[str, Any]
Put = Callable[[Any, dict[str, Any], list[Any], dict[str, Any]], list[Outputs]]
"""One call through the binding's adapter: the signature, options, demos and inputs."""


@dataclass(frozen=True)
class Reply:
    outputs: Outputs
    confidence: float | None = None
    openings: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Asker:
    """One call of a predictor, on one model."""

    put: Put
    entry: ModelEntry
    signature: Any
    options: dict[str, Any]
    demos: list[Any]
    inputs: dict[str, Any]

    def answer(self, notes: str = "", sample: int = 0) -> Reply:
        """The predictor's outputs. Sample 0 with no notes is the very request that a single call makes."""
        signature, inputs = self.signature, dict(self.inputs)
        if notes and is_acting(signature):
            own = f"These are your own notes, not the user's words.\n{notes}"
            inputs["correction"] = "\n".join(filter(None, [inputs.get("correction"), own]))
        elif notes:
            signature, name = _with_notes(signature)
            inputs[name] = notes
        return self._reply(signature, self.options, self.demos, inputs, sample)

    def about(self, aside: Any, sample: int = 0, **given: str | None) -> Outputs:
        """The outputs of another signature, which is also shown the predictor's task and inputs."""
        signature, names = _beside(aside, self.signature)
        inputs = in_words(self.inputs) if is_acting(self.signature) else self.inputs
        shown = {
            names[name]: value.messages if isinstance(value, dspy.History) else value
            for name, value in inputs.items()
            if name in names
        }
        options = {"max_tokens": self.entry.max_tokens or _ASIDE_TOKENS} if self.entry.embedded else {}
        return self._reply(signature, options, [], shown | given, sample).outputs

    def together(self, calls: Sequence[Callable[[], Any]]) -> list[Any]:
        """Each call's result, or the failure that a strategy can do without. They run at once, and report in order."""
        run, clock = current_run(), time.perf_counter()
        heard, took = [list[Event]() for _ in calls], [0.0] * len(calls)

        def one(at: int) -> Any:
            began = time.perf_counter()
            try:
                with running(sink=heard[at].append):
                    return attempted(calls[at])
            finally:
                took[at] = time.perf_counter() - began

        # Calls in flight are paid for, so all are waited for and reported, whatever one of them raises.
        wait(futures := [in_background(partial(one, at)) for at in range(len(calls))])
        wall = time.perf_counter() - clock
        replayed = [sum(each.seconds for each in events if each.kind == "replay") for events in heard]
        for event in (each for events in heard for each in events if each.kind != "replay"):
            run.emit(event)
        if any(replayed):
            run.replayed(self.entry.name, self._alone(wall, took, replayed) - wall)
        return [each.result() for each in futures]

    def _alone(self, wall: float, took: Sequence[float], replayed: Sequence[float]) -> float:
        """What calls that overlapped would take with none stored, and no other row running."""
        each = [spent + more for spent, more in zip(took, replayed, strict=True)]
        if not self.entry.embedded:
            return max(each)
        # An embedded call's time is its share of a batch.
        stored = sum(seconds for seconds, more in zip(each, replayed, strict=True) if more > 0)
        return stored + min(wall, sum(each) - stored)

    def _reply(self, signature: Any, options: dict[str, Any], demos: list[Any], inputs: Outputs, sample: int) -> Reply:
        # The number tells stored samples apart, in whatever order they ran. Nothing is streamed, as it may be dropped.
        with listening() as heard, dspy.context(honed_sample=sample, send_stream=None):
            [outputs] = self.put(signature, options | self._varied(sample), demos, inputs)
        calls = [each for each in heard if each.kind == "lm"]
        return Reply(outputs, calls[-1].confidence, calls[-1].openings)

    def _varied(self, sample: int) -> dict[str, Any]:
        """Hosted models sample unasked, and some refuse a temperature or a seed, so they are sent no new option."""
        if not sample:
            return {}
        own: dict[str, Any] = self.entry.options | self.options
        varied = {"temperature": own.get("temperature") or TEMPERATURE, "seed": (own.get("seed") or 0) + sample}
        hosted = not self.entry.embedded and self.entry.provider not in ("ollama", "server")
        return {name: value for name, value in varied.items() if name in own or not hosted}


def attempted(call: Callable[[], Any]) -> Any:
    """The call's result, or its failure."""
    try:
        return call()
    except (ModelError, dspy.AdapterParseError) as error:
        # A score that was earned with some of the calls missing would not be the program's.
        if isinstance(error, ModelUnavailable | ModelBusy) and current_run().mode == "compile":
            raise
        return error


def as_one_call(strategy: Callable[[], Reply]) -> Outputs:
    """Carry it out, and report each of its calls with the confidence of the reply that it chose.

    Cascades and thresholds read the calls' confidence, and a discarded sample's or a critic's would mislead them.
    """
    run, held, chosen = current_run(), list[Event](), None
    try:
        with running(sink=held.append):
            chosen = strategy()
        return chosen.outputs
    finally:
        for event in held:
            if chosen and event.kind == "lm":
                run.emit(replace(event, confidence=chosen.confidence, openings=chosen.openings))
            else:
                run.emit(event)


def results_of(outputs: Outputs) -> Outputs:
    """Without the working that led to them."""
    working = _WORKING | {name for name, value in outputs.items() if isinstance(value, dspy.Reasoning)}
    return {name: value for name, value in outputs.items() if name not in working} or outputs


@lru_cache(maxsize=256)
def _with_notes(signature: Any) -> tuple[Any, str]:
    name = _unused("notes", signature)
    return signature.append(name, dspy.InputField(default=None), str | None), name


@lru_cache(maxsize=256)
def _beside(aside: Any, task: Any) -> tuple[Any, dict[str, str]]:
    """The aside with the task's inputs before its own, and the name that each has there."""
    names = {name: _unused(name, aside) for name in task.input_fields}
    fields = {
        # As turns, a history would be laid out with the aside's outputs, which it does not have.
        names[name]: (Any if is_acting(task) or each.annotation is dspy.History else each.annotation, dspy.InputField())
        for name, each in task.input_fields.items()
    }
    own = {name: (each.annotation, each) for name, each in aside.fields.items()}
    told = [aside.instructions, f"The task: {task.instructions}", *_meanings(task)]
    return dspy.make_signature(fields | own, "\n".join(told)), names


def _meanings(task: Any) -> Iterator[str]:
    """What the task says of its fields. A critic that does not know the labels cannot tell a wrong one."""
    for name, each in task.fields.items():
        if name != REASONING and (meaning := meaning_of(name, each)):
            yield f"Its {name}: {meaning}"
        if get_origin(each.annotation) is Literal:
            yield f"Its {name} is one of: {', '.join(map(str, get_args(each.annotation)))}"


def _unused(name: str, signature: Any) -> str:
    return _unused(f"given_{name}", signature) if name in signature.fields else name

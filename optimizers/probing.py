"""Running a program only as far as its first prompt, which costs no call."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from honed.bundles.spec import Spec
from honed.core.errors import Halt
from honed.core.run import Event, running
from honed.data.rows import Row, letters
from honed.evaluation.records import circumstances, first_events
from honed.optimizers.plan import Exam
from honed.optimizers.trials import Trials
from honed.programs.interface import example_for
from honed.retrieval.sentences import sentences
from honed.signatures.values import Hit

_ESCAPE = re.compile(r"\\(x\w{2}|u\w{4}|U\w{8}|.)")


@dataclass
class Probe:
    row: Row
    predictor: Any = None
    """None if the program prompted no model."""
    inputs: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(map(str, self.inputs.values()))


class _Reached(Halt):
    pass


class _Stop(BaseCallback):
    def __init__(self, probe: Probe) -> None:
        self._probe = probe

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if isinstance(instance, dspy.Predict):
            given = inputs.get("kwargs", inputs)
            self._probe.predictor = instance
            self._probe.inputs = {name: given[name] for name in instance.signature.input_fields if name in given}
            raise _Reached


def probes(trials: Trials, spec: Spec, exams: Sequence[Exam]) -> Iterator[Probe]:
    for program, group in trials.built_for(spec, exams):
        for exam in group:
            probe = Probe(exam.row, events=first_events(exam.row))
            with (
                running(sink=probe.events.append, **circumstances(exam.row)) as run,
                dspy.context(callbacks=[*dspy.settings.callbacks, _Stop(probe)]),
            ):
                run.check()
                with suppress(_Reached, Exception):
                    program(**example_for(program, exam.row).inputs())
            yield probe


def quoted(events: Sequence[Event], text: str) -> dict[str, list[str]]:
    """For each retrieved document, its sentences that the text has. A table's row is known by its cells."""
    # The text may be plain, with backslashes of its own, or the repr of a value.
    shown, found = f"{letters(text)} {letters(_ESCAPE.sub('', text))}", dict[str, list[str]]()
    stages = (event.outputs for event in events if isinstance(event.outputs, dspy.Prediction))
    for hit in {
        (hit.doc_id, hit.start): hit for stage in stages for hit in stage.get("hits", ()) if isinstance(hit, Hit)
    }.values():
        for piece in (hit.text[start:end] for start, end in sentences(hit.text)):
            parts = piece.split("|") if piece.startswith("|") else [piece]
            if letters(piece) and all(letters(each) in shown for each in parts):
                found.setdefault(hit.doc_id, []).append(piece)
    return found

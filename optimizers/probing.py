"""Running a program only as far as its first prompt, which costs no call."""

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
from honed.evaluation.records import circumstances, saw_private
from honed.optimizers.plan import Exam
from honed.optimizers.trials import Trials
from honed.programs.interface import example_for
from honed.retrieval.sentences import sentences
from honed.signatures.values import Hit


@dataclass
class Probe:
    row: Row
    predictor: Any = None
    """None if the program prompted no model, or only with what is private to the row's caller."""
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
            if not saw_private(self._probe.events):
                given = inputs.get("kwargs", inputs)
                self._probe.predictor = instance
                self._probe.inputs = {name: given[name] for name in instance.signature.input_fields if name in given}
            raise _Reached


def probes(trials: Trials, spec: Spec, exams: Sequence[Exam]) -> Iterator[Probe]:
    for program, group in trials.built_for(spec, exams):
        for exam in group:
            probe = Probe(exam.row)
            with (
                running(sink=probe.events.append, **circumstances(exam.row)) as run,
                dspy.context(callbacks=[*dspy.settings.callbacks, _Stop(probe)]),
            ):
                run.check()
                with suppress(_Reached, Exception):
                    program(**example_for(program, exam.row).inputs())
            yield probe


def quoted(events: Sequence[Event], text: str) -> list[str]:
    """The retrieved documents of which the text has a sentence."""
    shown = letters(text.replace("\\n", ""))
    stages = (event.outputs for event in events if isinstance(event.outputs, dspy.Prediction))
    hits = (hit for stage in stages for hit in stage.get("hits", ()) if isinstance(hit, Hit))
    pieces = ((hit.doc_id, letters(hit.text[start:end])) for hit in hits for start, end in sentences(hit.text))
    return sorted({doc_id for doc_id, piece in pieces if piece and piece in shown})

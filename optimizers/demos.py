"""Worked examples for each predictor, from the rows that are set aside for that."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import dspy

from honed.bundles.spec import Demo, Spec
from honed.core import progress
from honed.core.files import digest
from honed.core.run import Event
from honed.data.image_inputs import takes_images
from honed.evaluation.records import Record, saw_private, score_all
from honed.models.binding import REASONING
from honed.models.gateway import Gateway
from honed.optimizers.plan import Exam
from honed.optimizers.probing import Probe, probes, quoted
from honed.optimizers.trials import Trials
from honed.signatures.values import Hit

RETRIEVED_ROWS = 48
"""The most labelled demos of a program that has to search for each."""

T = TypeVar("T", Record, Probe)
Demos = dict[str, list[Demo]]
"""By predictor path, in an order whose every prefix covers as many labels as it can."""


class Pool:
    def __init__(self, trials: Trials, gateway: Gateway, exams: Sequence[Exam], worked_rows: int) -> None:
        """`worked_rows` is how many rows a model may be asked to work."""
        self._trials, self._gateway, self._exams, self._worked_rows = trials, gateway, exams, worked_rows
        self._labelled: dict[str, Demos] = {}

    def labelled(self, spec: Spec) -> Demos:
        """For a first predictor whose outputs all have labels. It costs no call."""
        if (
            key := digest([spec.knobs, [each.binding.prompted for each in spec.predictors.values()]])
        ) not in self._labelled:
            seen: list[Probe] = []
            for probe in probes(self._trials, spec, self._exams):
                seen.append(probe)
                if len(seen) >= RETRIEVED_ROWS and (probe.events or not any(map(_labels_for, seen))):
                    break
            found: Demos = defaultdict(list)
            for probe in _in_turns(seen):
                labels = _labels_for(probe)
                demo = labels and demo_of(probe.predictor.signature, probe.inputs, labels, probe.events)
                # Passages that do not hold the answer would teach guessing.
                if labels and demo and (not demo.documents or all(str(v) in probe.text for v in labels.values())):
                    found[probe.predictor.path].append(demo)
            self._labelled[key] = dict(found)
        return self._labelled[key]

    def bootstrapped(self, spec: Spec) -> Demos:
        """The steps of runs that got a full score, made by the teacher if there is one."""
        found: Demos = defaultdict(list)
        for record in _in_turns([each for each in self.worked(spec, taught=True) if each.score == 1]):
            steps = defaultdict(list)
            for step in record.trace:
                if hasattr(step[0], "path") and not step[1].get("correction"):
                    steps[step[0].path].append(step)
            for path, taken in steps.items():
                # A predictor that ran several times gives each of its steps in turn, as the step stood at the time.
                predictor, inputs, outputs = taken[len(found[path]) % len(taken)]
                if demo := demo_of(predictor.signature, inputs, dict(outputs.items()), record.events):
                    found[path].append(demo)
        return dict(found)

    def worked(self, spec: Spec, *, taught: bool = False) -> list[Record]:
        """The program's runs on the rows, with their traces."""
        exams = self._exams[: self._worked_rows]
        if not exams:
            return []
        program, teacher = self._trials.build(spec, exams[0].lessons), self._gateway.teacher_lm
        with (
            progress.task("Working examples"),
            self._gateway.serving(),
            dspy.context(**({"lm": teacher} if taught and teacher else {})),
        ):
            return self._trials.charged(score_all(program, [exam.row for exam in exams], self._trials.metric))


def demo_of(
    signature: Any, inputs: Mapping[str, Any], outputs: Mapping[str, Any], events: Sequence[Event]
) -> Demo | None:
    if any(field.annotation is dspy.History for field in signature.input_fields.values()):
        # DSPy changes a history in place, so by now it holds the finished conversation.
        return None
    if takes_images(signature):
        return None
    demo = Demo.of({**inputs, **outputs}, signature)
    if any(isinstance(hit, Hit) and hit.path for each in inputs.values() if isinstance(each, list) for hit in each):
        # A hit's path quotes other documents, whose deletion would not drop the demo.
        return None
    found = quoted(events, str(demo.fields))
    return demo.model_copy(update={"documents": sorted(found), "quotes": sorted(set().union(*found.values()))})


def _labels_for(probe: Probe) -> dict[str, Any] | None:
    if probe.predictor is None or saw_private(probe.events) or probe.predictor.binding.prompted == "reasoned":
        return None
    names = [*probe.predictor.signature.output_fields]
    names = [name for name in names if name != REASONING or probe.predictor.binding.prompted != "direct"]
    labels = {name: probe.row.labels.get(name) for name in names}
    return labels if all(value not in (None, "") for value in labels.values()) else None


def _in_turns(items: Sequence[T]) -> Iterator[T]:
    strata = defaultdict(list)
    for each in items:
        strata[each.row.stratum].append(each)
    return (each for turn in zip_longest(*strata.values()) for each in turn if each)

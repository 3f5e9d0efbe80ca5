"""Turning specs into fitted programs and scoring them, with nothing done twice."""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import dspy

from honed.bundles.spec import Spec
from honed.core.errors import HonedError, InputError, describe
from honed.core.files import digest
from honed.core.parts import fittables, knobs
from honed.core.progress import Advance
from honed.core.protocols import Fittable, Metric, Weights
from honed.core.run import current_run
from honed.evaluation.records import Record, score_all
from honed.optimizers.plan import Exam, Lessons
from honed.programs.interface import example_for

_KEPT_WEIGHTS = 12


class Trials:
    def __init__(self, program: dspy.Module, metric: Metric) -> None:
        self.program, self.metric = program, metric
        self._records: dict[str, dict[Exam, Record]] = defaultdict(dict)
        self._weights: OrderedDict[tuple[str, str, Lessons], Weights] = OrderedDict()

    def build(self, spec: Spec, lessons: Lessons) -> dspy.Module:
        """A copy of the program with the spec applied and its trained parts fitted."""
        candidate = spec.apply(self.program.deepcopy())
        for path, part in fittables(candidate).items():
            key = path, digest({name: knob.value for name, knob in knobs(part).items()}), lessons
            if key not in self._weights:
                current_run().check()
                _fit(path, part, [example_for(candidate, row) for row in lessons.rows])
                self._weights[key] = part.weights
            part.weights = self._weights[key]
            self._weights.move_to_end(key)
            if len(self._weights) > _KEPT_WEIGHTS:
                self._weights.popitem(last=False)
        return candidate

    def records(self, spec: Spec, exams: Sequence[Exam], advance: Advance | None = None) -> list[Record]:
        known = self._records[spec.id]
        missing = (exam for exam in exams if exam not in known)
        for lessons, group in itertools.groupby(missing, key=lambda exam: exam.lessons):
            batch = list(group)
            scored = score_all(self.build(spec, lessons), [exam.row for exam in batch], self.metric)
            for exam, record in zip(batch, scored, strict=True):
                known[exam] = replace(record, events=(), trace=())
                if advance:
                    advance(1)
        return [known[exam] for exam in exams]

    def so_far(self, spec: Spec, exams: Sequence[Exam]) -> list[Record]:
        """The records that exist already, up to the first exam that has none."""
        known = self._records[spec.id]
        return [known[exam] for exam in itertools.takewhile(known.__contains__, exams)]


def _fit(path: str, part: Fittable, examples: list[dspy.Example]) -> None:
    try:
        part.fit(examples)
    except HonedError:
        raise
    except Exception as error:
        raise InputError(f'Fitting "{path}" failed: {describe(error)}') from error
    if not isinstance(part.weights, Weights) or any(array.dtype.hasobject for array in part.weights.values()):
        raise InputError(
            f'The weights of "{path}" must be honed.core.protocols.Weights(name=array), of numbers or text.'
        )

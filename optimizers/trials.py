"""Turning specs into fitted programs and scoring them, with nothing done twice."""

import copy
import itertools
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import Any

import dspy

from honed.bundles.spec import Spec
from honed.core.errors import HonedError, InputError, describe
from honed.core.files import digest
from honed.core.parts import fittables, knobs, predictors, walk
from honed.core.progress import Advance
from honed.core.protocols import Fittable, Metric, Weights
from honed.core.run import current_run
from honed.data.rows import Row
from honed.evaluation.records import Record, score_all
from honed.optimizers.plan import Exam, Lessons
from honed.programs.interface import example_for

_KEPT_WEIGHTS = 16
_SIZING_ROWS = 8


class Examiner:
    """The one way in which a search has a candidate scored. This one does it in this process."""

    def score(self, spec: Spec, program: dspy.Module, rows: Sequence[Row], metric: Metric) -> Iterator[Record]:
        """`program` has the spec applied, and its parts fitted."""
        return score_all(program, rows, metric)

    def of_part(self, path: str) -> "Examiner":
        return self


class Trials:
    def __init__(
        self, program: dspy.Module, metric: Metric, part_lessons: Mapping[str, Lessons], examiner: Examiner
    ) -> None:
        self.program, self.metric, self._part_lessons, self._examiner = program, metric, part_lessons, examiner
        self.last_resorts = [path for path, part in walk(program) if getattr(type(part), "last_resort", False) is True]
        """The modules that prompt a model only for rows below a threshold, which starts where none is."""
        self.prompted = any(not self.is_last_resort(path) for path in predictors(program))
        self.rows, self.usd = 0, 0.0
        """The rows that have been run, and what they cost in replies that this compile had not had before."""
        self._records: dict[str, dict[Exam, Record]] = defaultdict(dict)
        self._reached: dict[str, set[str]] = defaultdict(set)
        self._calls: list[int] = []
        self._sized_on: Spec | None = None
        self._fits: list[float] = []
        self._weights: OrderedDict[tuple[str, str, Lessons], Weights] = OrderedDict()

    @property
    def work_a_row(self) -> float:
        """The requests that a row takes when nothing can be reused, as far as is known."""
        return max(fmean(self._calls), 0.2) if self.prompted and self._calls else 1.0

    def work_for(self, spec: Spec) -> float:
        """The same for a spec whose strategies may take more calls, or fewer, than those of the first."""
        return self.work_a_row * (spec.most_calls / (self._sized_on or spec).most_calls if self.prompted else 1)

    def is_last_resort(self, path: str) -> bool:
        return any(path.startswith(f"{part}.") for part in self.last_resorts)

    def asking(self) -> "Trials":
        """The same records and weights, with work counted in requests."""
        other = copy.copy(self)
        other.prompted, other.usd, other._calls = True, 0.0, []
        return other

    def quote(self, spec: Spec, part: str, exams: Sequence[Exam]) -> tuple[float, float]:
        """The seconds to fit a part for these exams and once more in the end, and the least budget it is meant for."""
        candidate, lessons = spec.apply(self.program.deepcopy()), list(dict.fromkeys(each.lessons for each in exams))
        examples = [example_for(candidate, row) for row in lessons[0].rows]
        quoting: Any = fittables(candidate)[part]
        seconds, least = quoting.quote(examples, len(lessons) + 1)
        return seconds + (len(lessons) + 1) * median(self._fits or [0.0]), least

    def reached(self, spec: Spec | None = None) -> set[str]:
        """The predictors that have run under this spec, or under any."""
        return self._reached[spec.id] if spec else set().union(*self._reached.values())

    def lessons_of(self, path: str) -> Lessons | None:
        """The rows that a trained part has of its own, if it does."""
        return next((each for part, each in self._part_lessons.items() if f"{path}.".startswith(f"{part}.")), None)

    def build(self, spec: Spec, shared: Lessons) -> dspy.Module:
        """A copy of the program with the spec applied and its trained parts fitted."""
        candidate = spec.apply(self.program.deepcopy())
        for path, part in fittables(candidate).items():
            lessons = self.lessons_of(path) or shared
            key = (
                path,
                digest({name: knob.value for name, knob in knobs(part).items()}),
                lessons,
            )
            if key not in self._weights:
                current_run().check()
                clock = time.perf_counter()
                _fit(path, part, [example_for(candidate, row) for row in lessons.rows])
                self._fits.append(time.perf_counter() - clock)
                self._weights[key] = part.weights
            part.weights = self._weights[key]
            self._weights.move_to_end(key)
            if len(self._weights) > _KEPT_WEIGHTS:
                self._weights.popitem(last=False)
        return candidate

    def built_for(self, spec: Spec, exams: Iterable[Exam]) -> Iterator[tuple[dspy.Module, list[Exam]]]:
        """The exams in runs that share their lessons, each with the program that was fitted on those."""
        for lessons, group in itertools.groupby(exams, key=lambda exam: exam.lessons):
            yield self.build(spec, lessons), list(group)

    def records(self, spec: Spec, exams: Sequence[Exam], advance: Advance | None = None) -> list[Record]:
        known, self._sized_on = self._records[spec.id], self._sized_on or spec
        for program, batch in self.built_for(spec, (exam for exam in exams if exam not in known)):
            scored = self._examiner.score(spec, program, [each.row for each in batch], self.metric)
            for exam, record in zip(batch, self._counted(scored), strict=True):
                self._reached[spec.id] |= record.reached
                known[exam] = record.lean()
                if advance:
                    advance(1)
        return [known[exam] for exam in exams]

    def forget_outages(self, spec: Spec, exams: Sequence[Exam]) -> None:
        known = self._records[spec.id]
        for exam in [exam for exam in exams if exam in known and known[exam].fault == "outage"]:
            del known[exam]

    def charged(self, records: Iterable[Record]) -> list[Record]:
        """Records of other runs of the program, with their cost counted here."""
        return list(self._counted(records))

    def _counted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.rows += 1
            self.usd += record.metric_usd + sum(each.usage.usd for each in record.events if not each.reused)
            if len(self._calls) < _SIZING_ROWS:
                self._calls.append(record.usage.calls + record.metric_calls)
            yield record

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

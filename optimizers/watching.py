"""Seeing what a stock optimizer does with a program: which versions it runs, on which rows, and how they score."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dspy
from dspy.teleprompt.bootstrap_trace import FailedPrediction

from honed.bundles.spec import Demo, Spec
from honed.core.errors import Halt, describe
from honed.core.files import digest, jsonable
from honed.core.parts import predictors
from honed.core.protocols import Metric
from honed.core.run import Usage, current_run, running
from honed.data.rows import Row
from honed.evaluation.feedback import feedback
from honed.evaluation.records import LONGEST_OUTAGE, Record, Snapshots, circumstances, first_events, judged
from honed.models.errors import ModelBusy, ModelUnavailable
from honed.optimizers.demos import demo_of
from honed.programs.interface import example_for


class Outage(Halt):
    """A model is unavailable. As an ordinary error, a stock optimizer would score that as zero and carry on."""


class Watch:
    def __init__(self, program: dspy.Module, rows: Sequence[Row], metric: Metric) -> None:
        self._metric, self._local, self._outages = metric, threading.local(), 0
        self._rows = {_key(example_for(program, row).inputs().toDict()): row for row in rows}
        self._demos: dict[str, Demo | None] = {}
        self.specs: dict[str, Spec] = {}
        self.records: dict[str, dict[str, Record]] = defaultdict(dict)
        """By the spec's id and the row's content."""
        self._first, self._busy, self._quiet = Spec.of(program, None), 0, threading.Condition()
        watch, original = self, type(program)

        class Watched(original):  # type: ignore[misc, valid-type]
            def __call__(self, *args: Any, **kwargs: Any) -> Any:
                with watch._working():
                    return watch._run(self, super().__call__, args, kwargs)

        # MIPROv2 shows the program's source to its proposer, and finds it by these.
        Watched.__name__, Watched.__qualname__, Watched.__module__ = (
            original.__name__,
            original.__qualname__,
            original.__module__,
        )
        self.program = program.deepcopy()
        self.program.__class__ = Watched

    def metric(self, example: dspy.Example, prediction: Any, trace: Any = None, *_: Any) -> float:
        return self._judge(example, prediction).score

    def metric_with_feedback(
        self, example: dspy.Example, prediction: Any, trace: Any = None, name: Any = None, step: Any = None
    ) -> dspy.Prediction:
        record = self._judge(example, prediction)
        return dspy.Prediction(score=record.score, feedback=feedback(record))

    def spec_of(self, program: dspy.Module) -> Spec:
        """Its demos are replaced by those that were seen being made, which know the documents that they quote."""
        # An optimizer hangs its other candidates on the program that it returns.
        spec = self._first.adopting(Spec.of(program, None))
        for path, each in spec.predictors.items():
            kept = (self._demos.get(_key(demo.fields), demo) for demo in each.demos)
            spec = spec.with_prompting([path], demos=[demo for demo in kept if demo])
        return spec

    @contextmanager
    def until_done(self) -> Iterator[None]:
        """An optimizer's threads work on after it has raised. When this block ends, they have all stopped."""
        with running(cancelled=threading.Event()) as run:
            try:
                yield
            finally:
                run.cancelled.set()
                with self._quiet:
                    self._quiet.wait_for(lambda: not self._busy)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._quiet:
            current_run().check()
            self._busy += 1
        try:
            yield
        finally:
            with self._quiet:
                self._busy -= 1
                self._quiet.notify_all()

    def _run(self, program: dspy.Module, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        row, outer = self._rows.get(_key(kwargs)), dspy.settings.trace
        if row is None:
            return call(*args, **kwargs)
        events = first_events(row)
        spec, trace, clock = self.spec_of(program), Snapshots(events), time.perf_counter()
        sampled = bool(dspy.settings.lm and dspy.settings.lm.kwargs.get("temperature"))
        self._local.running = None if sampled else self.specs.setdefault(spec.id, spec).id
        self._local.record = Record(row)
        try:
            with running(sink=events.append, **circumstances(row)), dspy.context(trace=trace):
                result = call(*args, **kwargs)
        except Exception as error:
            self._outages = self._outages + 1 if isinstance(error, ModelBusy) else 0
            if isinstance(error, ModelUnavailable) or self._outages >= LONGEST_OUTAGE:
                raise Outage(str(error)) from None
            self._keep(Record(row, error=describe(error)[:500], fault="program"))
            raise
        finally:
            seconds = time.perf_counter() - clock + sum(each.seconds for each in events if each.kind == "replay")
            self._local.record = Record(row, usage=sum((each.usage for each in events), Usage()), seconds=seconds)
        self._outages, own = 0, set(map(id, predictors(program).values()))
        for predictor, inputs, outputs in (step for step in trace if id(step[0]) in own):
            given = dict(outputs.items())
            self._demos[_key(Demo.of(inputs | given, predictor.signature).fields)] = demo_of(
                predictor.signature, inputs, given, events
            )
        if outer is not None:
            outer.extend(trace)
        return result

    def _judge(self, example: dspy.Example, prediction: Any) -> Record:
        row = self._rows[_key(example.inputs().toDict())]
        ran, self._local.record = getattr(self._local, "record", None), None
        fresh = ran is not None and ran.row is row
        prediction = dspy.Prediction(**prediction) if isinstance(prediction, Mapping) else prediction
        if prediction is None or isinstance(prediction, FailedPrediction):
            return Record(row, error="It gave no prediction.", fault="program")
        with self._working():
            record = judged(
                self.program, replace(ran if ran and fresh else Record(row), prediction=prediction), self._metric
            )
        if fresh:
            self._keep(record)
        return record

    def _keep(self, record: Record) -> None:
        if self._local.running:
            self.records[self._local.running].setdefault(record.row.content, record)


def _key(values: dict[str, Any]) -> str:
    return digest(jsonable(values))

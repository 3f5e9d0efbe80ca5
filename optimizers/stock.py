"""DSPy's own optimizers, sized to the budget and held to it."""

import inspect
import io
import math
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any, Literal

import dspy

from honed.core import progress
from honed.core.budget import Budget
from honed.core.errors import HonedError, InputError, describe
from honed.core.parts import predictors
from honed.models.errors import ModelUnavailable
from honed.optimizers.optimizer import Candidate, Optimizer, Task
from honed.optimizers.plan import Exam, Lessons
from honed.optimizers.watching import Outage, Watch
from honed.programs.interface import example_for

Name = Literal["bootstrap", "bootstrap_rs", "mipro", "gepa", "simba"]

MOST_DEV, FEWEST_DEV = 300, 20
_CHECKED = 3
"""For how many candidates there is kept what it takes to run the `must_pass` cases."""


class Stock(Optimizer):
    def __init__(self, task: Task, budget: Budget, name: Name, options: Mapping[str, Any]) -> None:
        """`options` go to the optimizer's constructor or its `compile`, over those that are worked out here."""
        super().__init__(task, budget)
        if not self.trials.prompted:
            raise InputError(f"{name} tunes only prompts and demos, and this program has none. Use optimizer: auto.")
        self._name, self._options, self._lessons = name, options, Lessons(task.train)
        self._dev = list(task.dev or task.train)

    def run(self) -> Candidate:
        """What the optimizer returns. If the budget ends first, the best version that it had scored on all of dev."""
        self._result: Candidate | None = None
        self._watch = Watch(
            self.trials.build(self.start.spec, self._lessons), [*self.task.train, *self._dev], self.task.metric
        )
        try:
            with self.budget.under(), self._watch.until_done():
                self._within_budget(self._compile)
        except Outage as outage:
            raise ModelUnavailable(str(outage)) from None
        for key, spec in list(self._watch.specs.items()):
            known = self._watch.records[key]
            if on_dev := [known[row.content] for row in self._dev if row.content in known]:
                candidate = self.enter(spec, self.baseline)
                candidate.raced = on_dev
                candidate.confirmed = on_dev if len(on_dev) == len(self._dev) else []
        confirmed = sorted(
            (each for each in self.candidates if each.confirmed), key=lambda each: -sum(r.score for r in each.confirmed)
        )
        chosen = self.baseline
        for each in filter(None, [self._result, *confirmed]):
            self._within_budget(partial(self.failures, each))
            if self._affordable(each) and not self.known_failures(each):
                chosen = each
                break
        for each in self.candidates[1:]:
            each.outcome = "won" if each is chosen else "lost"
        return chosen

    def _compile(self) -> None:
        self._size_up([Exam(row, self._lessons) for row in self._dev[:4]])
        rows = self.purse.left(1) / self.trials.work_a_row
        if self.task.must_pass:
            kept = min(_CHECKED * len(self.task.must_pass), rows / 2)
            self.budget.limit(
                calls=self.budget.limits.calls - kept * self.trials.work_a_row,
                seconds=self.purse.deadline(1 - kept / max(rows, 1)),
            )
            rows -= kept
        self._dev = self._dev[: int(min(max(rows / 5, FEWEST_DEV), MOST_DEV))]
        watch, gateway = self._watch, self.task.gateway
        train, dev = ([example_for(watch.program, row) for row in each] for each in (self.task.train, self._dev))
        maker, built, called = self._sized(rows, dev)
        for key, value in self._options.items():
            (built if key in inspect.signature(maker).parameters else called)[key] = value
        # They print tables and bars that no setting turns off.
        with (
            progress.task(f"Running {self._name}"),
            gateway.serving(),
            redirect_stdout(_Discard()),
            redirect_stderr(_Discard()),
            # With a trace of their own, they leave nothing in the one that DSPy shares with the app.
            dspy.context(max_errors=math.inf, trace=[]),
        ):
            try:
                result = maker(**built).compile(watch.program, trainset=train, **called)
            except HonedError:
                raise
            except Exception as error:
                raise InputError(f"{self._name} failed: {describe(error)[:300]}") from error
        self._result = self.enter(watch.spec_of(result), self.baseline)
        self._result.raced = self._result.raced or self.baseline.raced

    def _sized(self, rows: float, dev: list[dspy.Example]) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """The optimizer's class, and the settings under which it runs about this many rows."""
        task, watch, gateway, size = self.task, self._watch, self.task.gateway, len(dev)
        threads = {"num_threads": gateway.concurrency(batched=True)}
        writer = gateway.teacher_lm or gateway.lm(gateway.bindings[0].model)
        columns = {*task.train[0].inputs, *task.train[0].labels}
        # A raw row shown to a predictor whose fields it lacks, such as a context, is a demo with a hole in it.
        labelled = 4 * all(each.signature.fields.keys() <= columns for each in predictors(task.program).values())
        labelled *= not any(row.setting.get("private") for row in task.train)
        demos = {"metric": watch.metric, "metric_threshold": 1.0, "max_labeled_demos": labelled}
        demos["teacher_settings"] = {"lm": gateway.teacher_lm} if gateway.teacher_lm else {}
        if self._name == "bootstrap":
            return dspy.BootstrapFewShot, demos, {}
        if self._name == "bootstrap_rs":
            sets = _within(rows / (size + 6) - 2 - bool(labelled), 0, 16)
            return (
                dspy.BootstrapFewShotWithRandomSearch,
                demos | threads | {"num_candidate_programs": sets},
                {"valset": dev},
            )
        if self._name == "mipro":
            batch = min(25, size)
            trials = (rows - 60 - 2 * size) / (batch + size / 5) if size > 50 else (rows - 60) / size - 1
            built = (
                demos
                | threads
                | {"auto": None, "num_candidates": 6 if trials > 12 else 4, "prompt_model": writer, "seed": task.seed}
            )
            called = {
                "valset": dev,
                "num_trials": _within(trials, 1, 30),
                "minibatch": size > 50,
                "minibatch_size": batch,
            }
            if writer.engine.entry.embedded:
                # The program's source and its demos do not fit a small model's context.
                called |= {"program_aware_proposer": False, "fewshot_aware_proposer": False, "view_data_batch_size": 3}
            return dspy.MIPROv2, built, called
        if self._name == "gepa":
            built = {"metric": watch.metric_with_feedback, "reflection_lm": writer, "seed": task.seed}
            return (
                dspy.GEPA,
                built | threads | {"max_metric_calls": _within(0.9 * rows, size + 1, 1500)},
                {"valset": dev},
            )
        batch, width = min(32 if rows > 1500 else 16, len(task.train)), 6 if rows > 3000 else 2
        steps = _within((rows - (width + 1) * len(task.train)) / (batch * (2 * width + 1)), 1, 8)
        built = {
            "metric": watch.metric_with_feedback,
            "bsize": batch,
            "num_candidates": width,
            "max_steps": steps,
            "prompt_model": writer,
        }
        return dspy.SIMBA, built | threads, {"seed": task.seed}


def _within(value: float, low: int, high: int) -> int:
    return int(min(max(value, low), high))


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)

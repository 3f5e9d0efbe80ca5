"""Tuning what comes before the first prompt, with no model: does the prompt hold the answer and gold documents?"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.errors import BudgetReached
from honed.core.parts import knobs, walk
from honed.data.rows import Row, letters
from honed.evaluation.grounding import share_held
from honed.evaluation.replies import accepted
from honed.optimizers.plan import Exam
from honed.optimizers.probing import Probe, probes, quoted
from honed.optimizers.trials import Trials

ROWS = 120
JOINT_TRIALS = 14
"""Settings of several knobs at once, which Optuna picks after each knob has been turned alone."""

_FEWEST_ROWS, _GLANCE = 10, 6
_WORTHWHILE, _PLAIN = 0.015, 0.04
_DOUBLING = 0.04
"""The merit that a prompt of twice the length has to bring, since a small model reads it less well."""
_SHORTER = 0.8

Settings = dict[str, Any]


@dataclass(frozen=True)
class _Seen:
    settings: Settings
    """Only those that differ from the start."""
    merits: np.ndarray
    lengths: np.ndarray

    @property
    def merit(self) -> float:
        return float(self.merits.mean())

    @property
    def length(self) -> float:
        return float(self.lengths.mean()) or 1.0


class _Tally:
    def __init__(self, trials: Trials, spec: Spec, exams: Sequence[Exam]) -> None:
        self._trials, self._spec, self._exams = trials, spec, exams
        self.start = self.best = _Seen({}, *self._probe({}, np.arange(len(exams))))
        self.seen, self._worth = [self.start], {spec.id: self.worth(self.start)}

    def net(self, seen: _Seen) -> float:
        return seen.merit - _DOUBLING * math.log2(max(seen.length / self.start.length, 1))

    def worth(self, seen: _Seen) -> float:
        """One row is no reason to change a setting."""
        return self.net(seen) - _WORTHWHILE * len(seen.settings)

    def measure(self, settings: Settings) -> float:
        """The rows that the best so far misses come first. Mostly they show that these settings cannot beat it."""
        settings = {path: value for path, value in settings.items() if value != self._spec.knobs[path]}
        if (key := self._spec.with_knobs(settings).id) not in self._worth:
            best, first = self.best, (self.best.merits < 1) | (np.arange(len(self._exams)) < _GLANCE)
            merits, lengths = np.ones(len(first)), best.lengths.copy()
            merits[first], lengths[first] = self._probe(settings, np.flatnonzero(first))
            lengths[~first] *= lengths[first].sum() / (best.lengths[first].sum() or 1)
            seen = _Seen(settings, merits, lengths)
            if self.worth(seen) > self.worth(best) or seen.length < _SHORTER * self.start.length:
                merits[~first], lengths[~first] = self._probe(settings, np.flatnonzero(~first))
                self.seen.append(seen)
                self.best = max(best, seen, key=self.worth)
            self._worth[key] = self.worth(seen)
        return self._worth[key]

    def picks(self) -> list[Settings]:
        """The best, the best at about the present length and at half as much again, and the shortest as good."""
        start, picks = self.start, [self.best.settings]
        for longest in (math.inf, 1.1 * start.length, 1.7 * start.length):
            fitting = (each for each in self.seen if each.length <= longest)
            best = max(fitting, key=lambda each: (round(each.merit, 2), -each.length))
            picks += [best.settings] if best.merit >= start.merit + _WORTHWHILE else []
        as_good = (each for each in self.seen if each.merit >= start.merit - _WORTHWHILE)
        shortest = min(as_good, key=lambda each: each.length)
        picks += [shortest.settings] if shortest.length < _SHORTER * start.length else []
        # Each is whole, so that it undoes another that it is tried on top of.
        usual = {path: self._spec.knobs[path] for each in picks for path in each}
        return [usual | each for each in picks if each]

    def _probe(self, settings: Settings, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = list(probes(self._trials, self._spec.with_knobs(settings), [self._exams[at] for at in places]))
        return np.array([_merit(each) for each in found]), np.array([len(each.text) for each in found], float)


def survey(trials: Trials, spec: Spec, exams: Sequence[Exam], seed: int) -> tuple[list[Settings], list[str], bool]:
    """The settings that are worth a model's calls, the likeliest first, and the knobs that they were chosen among.

    Also whether the first is plainly ahead, which a few rows with a model could not show.
    """
    exams = [exam for exam in exams if _is_guide(exam.row)][:ROWS]
    declared = knobs(trials.program)
    choices = {path: knob.choices for path, knob in declared.items() if len(knob.choices) > 1}
    pure = tuple(f"{path}." for path, part in walk(trials.program) if getattr(part, "pure", False))
    if len(exams) < _FEWEST_ROWS or not choices:
        return [], [], False

    def glance(settings: Settings) -> list[tuple[str | None, str]]:
        seen = probes(trials, spec.with_knobs(settings), exams[:_GLANCE])
        return [(getattr(each.predictor, "path", None), each.text) for each in seen]

    def shapes_the_prompt(path: str) -> bool:
        """One that leads to another predictor, or to none, or that only shuffles the prompt, can only be raced."""
        others = [glance({path: value}) for value in choices[path]]
        if any({predictor for predictor, _ in each} - {None} != prompted for each in others):
            return False
        return any(sorted(a) != sorted(b) for each in others for (_, a), (_, b) in zip(each, usual, strict=True))

    tally = None
    with suppress(BudgetReached), progress.task("Tuning what needs no model"):
        # Where the prompt never holds the answer, as in sums or labelling, it is no guide.
        if (found := _Tally(trials, spec, exams)).start.merit < 0.1:
            return [], [], False
        usual = glance({})
        prompted = {predictor for predictor, _ in usual} - {None}
        choices = {path: each for path, each in choices.items() if path.startswith(pure) or shapes_the_prompt(path)}
        tally, cheap = found, {path: each for path, each in choices.items() if not declared[path].dear}
        _explore(tally.measure, cheap, {path: spec.knobs[path] for path in cheap}, seed)
        for path in (path for path in choices if path not in cheap and found.best.merit < 1 - _PLAIN):
            for value in choices[path]:
                tally.measure(tally.best.settings | {path: value})
    if tally is None:
        return [], [], False
    # A knob that changes how the evidence is shown, and not whether it is, still has to meet a model.
    settled = [path for path in choices if path.startswith(pure) or len(choices[path]) > 2]
    return tally.picks(), settled, tally.net(tally.best) >= tally.start.merit + _PLAIN


def _explore(
    measure: Callable[[Settings], float], choices: Mapping[str, Sequence[Any]], start: Settings, seed: int
) -> None:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=0)
        )

        def attempt(fixed: Settings | None) -> float:
            if fixed is not None:
                study.enqueue_trial(fixed)
            trial = study.ask()
            study.tell(
                trial, merit := measure({path: trial.suggest_categorical(path, v) for path, v in choices.items()})
            )
            return merit

        best = {path: value for path, value in start.items() if value in choices[path]}
        for path, values in choices.items():
            best[path] = max(
                dict.fromkeys([*filter(values.__contains__, [start[path]]), *values]),
                key=lambda v: attempt(best | {path: v}),
            )
        for _ in range(JOINT_TRIALS if len(choices) > 1 else 0):
            attempt(None)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _is_guide(row: Row) -> bool:
    return bool(accepted(row.labels) or row.labels.get("gold_ids"))


def _merit(probe: Probe) -> float:
    labels, signs = probe.row.labels, list[float]()
    if accepted(labels):
        signs.append(share_held(probe.text, labels))
    signs += [letters(each) in letters(probe.text) for each in labels.get("gold_quotes", ())]
    if gold := labels.get("gold_ids"):
        signs.append(len(set(gold).intersection(quoted(probe.events, probe.text))) / len(set(gold)))
    return fmean(signs)

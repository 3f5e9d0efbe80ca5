"""Tuning what comes before the first prompt, with no model: does the prompt hold the answer and gold documents?"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.errors import BudgetReached
from honed.core.parts import knobs
from honed.data.rows import Row
from honed.evaluation.wording import words
from honed.optimizers.plan import Exam
from honed.optimizers.probing import Probe, probes, quoted
from honed.optimizers.trials import Trials

ROWS = 80
JOINT_TRIALS = 14
"""Settings of several knobs at once, which Optuna picks after each knob has been turned alone."""

_FEWEST_ROWS, _GLANCE = 10, 6
_WORTHWHILE, _PLAIN = 0.015, 0.04
_DOUBLING = 0.04
"""The merit that a prompt of twice the length has to bring, since a small model reads it less well."""

Settings = dict[str, Any]


def survey(trials: Trials, spec: Spec, exams: Sequence[Exam], seed: int) -> tuple[list[Settings], list[str], bool]:
    """The settings that are worth a model's calls, the likeliest first, and the knobs that they were chosen among.

    Also whether the first is plainly ahead, which a few rows with a model could not show.
    """
    exams = [exam for exam in exams if _answers(exam.row) or exam.row.labels.get("gold_ids")][:ROWS]
    choices = {path: knob.choices for path, knob in knobs(trials.program).items() if len(knob.choices) > 1}
    if len(exams) < _FEWEST_ROWS or not choices:
        return [], [], False
    found: dict[str, tuple[float, float, Settings]] = {}

    def measure(settings: Settings) -> float:
        if (changed := spec.with_knobs(settings)).id not in found:
            seen = list(probes(trials, changed, exams))
            found[changed.id] = fmean(map(_merit, seen)), fmean(len(each.text) for each in seen), settings
        return found[changed.id][0]

    def glance(settings: Settings) -> list[str]:
        return [each.text for each in probes(trials, spec.with_knobs(settings), exams[:_GLANCE])]

    with suppress(BudgetReached), progress.task("Tuning what needs no model"):
        # Where the prompt never holds the answer, as in sums or labelling, it is no guide.
        if measure({}) < 0.1:
            return [], [], False
        usual = glance({})
        choices = {path: each for path, each in choices.items() if any(glance({path: v}) != usual for v in each)}
        _explore(measure, choices, {path: spec.knobs[path] for path in choices}, seed)
    if not found:
        return [], [], False
    seen = list(found.values())
    merit, length, _ = seen[0]
    net = [each[0] - merit - _DOUBLING * math.log2(max(each[1] / length, 1)) for each in seen]
    plain = [seen[net.index(max(net))][2]] if max(net) >= _PLAIN else []
    return plain + _picks(seen), list(choices), bool(plain)


def _explore(measure: Any, choices: Mapping[str, Sequence[Any]], start: Settings, seed: int) -> None:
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
            return float(merit)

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


def _picks(found: list[tuple[float, float, Settings]]) -> list[Settings]:
    """The best, the best at about the present length and at half as much again, and the shortest that loses nothing."""
    merit, length, _ = found[0]
    picks = []
    for longest in (float("inf"), 1.1 * length, 1.7 * length):
        best = max((each for each in found if each[1] <= longest), key=lambda each: (round(each[0], 2), -each[1]))
        picks += [best[2]] if best[0] >= merit + _WORTHWHILE else []
    shortest = min((each for each in found if each[0] >= merit - _WORTHWHILE), key=lambda each: each[1])
    return picks + ([shortest[2]] if shortest[1] < 0.8 * length else [])


def _answers(row: Row) -> list[str]:
    given = row.labels.get("answers") or [row.labels.get("answer")]
    return [" ".join(words(each)) for each in given if isinstance(each, str) and each]


def _merit(probe: Probe) -> float:
    answers, gold, signs = _answers(probe.row), probe.row.labels.get("gold_ids"), list[float]()
    if answers:
        shown = f" {' '.join(words(probe.text))} "
        signs.append(any(f" {each} " in shown for each in answers))
    if gold:
        signs.append(len(set(gold).intersection(quoted(probe.events, probe.text))) / len(set(gold)))
    return fmean(signs)

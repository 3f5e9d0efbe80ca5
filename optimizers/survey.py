"""Tuning what comes before the first prompt, with no model: does the prompt hold the answer and gold documents?"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.errors import BudgetReached
from honed.core.parts import knobs, walk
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
    declared = knobs(trials.program)
    choices = {path: knob.choices for path, knob in declared.items() if len(knob.choices) > 1}
    pure = tuple(f"{path}." for path, part in walk(trials.program) if getattr(part, "pure", False))
    if len(exams) < _FEWEST_ROWS or not choices:
        return [], [], False
    found: dict[str, tuple[float, float, Settings]] = {}

    def measure(settings: Settings) -> float:
        if (changed := spec.with_knobs(settings)).id not in found:
            seen = list(probes(trials, changed, exams))
            found[changed.id] = fmean(map(_merit, seen)), fmean(len(each.text) for each in seen), settings
        merit, length, _ = found[changed.id]
        # One row is no reason to change a setting.
        changes = sum(value != spec.knobs[path] for path, value in settings.items())
        return _net(merit, length / (next(iter(found.values()))[1] or 1)) - _WORTHWHILE * changes

    def glance(settings: Settings) -> list[tuple[str | None, str]]:
        seen = probes(trials, spec.with_knobs(settings), exams[:_GLANCE])
        return [(getattr(each.predictor, "path", None), each.text) for each in seen]

    def shapes_the_prompt(path: str, values: Sequence[Any]) -> bool:
        """One that leads to another predictor, or to none, can only be raced."""
        if path.startswith(pure):
            return True
        others = [glance({path: value}) for value in values]
        prompted = {predictor for each in others for predictor, _ in each}
        return prompted <= {predictor for predictor, _ in usual} and any(each != usual for each in others)

    with suppress(BudgetReached), progress.task("Tuning what needs no model"):
        # Where the prompt never holds the answer, as in sums or labelling, it is no guide.
        if measure({}) < 0.1:
            return [], [], False
        usual = glance({})
        choices = {path: each for path, each in choices.items() if shapes_the_prompt(path, each)}
        cheap = {path: each for path, each in choices.items() if not declared[path].dear}
        best = _explore(measure, cheap, {path: spec.knobs[path] for path in cheap}, seed)
        # What is found already is not worth an index or a fit.
        for path in (path for path in choices if path not in cheap and found[spec.with_knobs(best).id][0] < 1 - _PLAIN):
            best = max([best, *(best | {path: value} for value in choices[path])], key=measure)
    if not found:
        return [], [], False
    seen = list(found.values())
    best = max((each[2] for each in seen), key=measure)
    merit, length, _ = found[spec.with_knobs(best).id]
    plain = [best] if _net(merit, length / seen[0][1]) >= seen[0][0] + _PLAIN else []
    return plain + _picks(seen), list(choices), bool(plain)


def _net(merit: float, lengthening: float) -> float:
    return merit - _DOUBLING * math.log2(max(lengthening, 1))


def _explore(measure: Any, choices: Mapping[str, Sequence[Any]], start: Settings, seed: int) -> Settings:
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
        return dict(study.best_params) if choices else {}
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
    signs += [" ".join(words(each)) in " ".join(words(probe.text)) for each in probe.row.labels.get("gold_quotes", ())]
    if gold:
        signs.append(len(set(gold).intersection(quoted(probe.events, probe.text))) / len(set(gold)))
    return fmean(signs)

"""The first stage: the user's keywords and regular expressions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import dspy
import numpy as np

from honed.core.knob import Knob
from honed.core.progress import log
from honed.core.protocols import Weights
from honed.data.rows import folded
from honed.programs.base import Stage
from honed.programs.routing.intents import SECONDS, Intent, compiled
from honed.retrieval.languages import UNSPACED

MOST_TIMEOUTS = 3
"""After this many, a fit leaves the pattern alone for its other rows."""

_LETTER = re.compile(rf"[^\W{UNSPACED}]")


@dataclass(frozen=True)
class Rule:
    label: str
    written: str
    always: bool
    pattern: Any = None
    """None for a keyword."""

    def matches(self, text: str, plain: str) -> bool:
        """`plain` is the text folded. It raises `TimeoutError` rather than run on."""
        if self.pattern:
            return bool(self.pattern.search(text, timeout=SECONDS))
        word, start = folded(self.written), -1
        while (start := plain.find(word, start + 1)) >= 0:
            if not (_inside_word(plain, start) or _inside_word(plain, start + len(word))):
                return True
        return False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Rules(Stage):
    """Name the labels whose rules match. Labelled rows tell how often each rule is right."""

    def __init__(self, intents: Mapping[str, Intent]) -> None:
        self.rules = [
            Rule(label, written, each.always, compiled(written) if kind == "patterns" else None)
            for label, each in sorted(intents.items())
            for kind in ("keywords", "patterns")
            for written in getattr(each, kind)
        ]
        self.min_precision = Knob(0.0, choices=(0.0,) if all(each.always for each in self.rules) else (0.6, 0.9, 1.0))
        self.weights = Weights()

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        right, matched, timeouts = np.zeros((3, len(self.rules)), dtype=int)
        for example in examples:
            plain = folded(example.text)
            for at, rule in enumerate(self.rules):
                try:
                    if timeouts[at] < MOST_TIMEOUTS and rule.matches(example.text, plain):
                        matched[at] += 1
                        right[at] += example.label.casefold() == rule.label.casefold()
                except TimeoutError:
                    timeouts[at] += 1
        self.weights = Weights(right=right, matched=matched, timeouts=timeouts)

    def forward(self, text: str) -> dspy.Prediction:
        """`matches` has each label's chance of being right. Rules marked `always` overrule the others."""
        plain, found = folded(text), list[tuple[Rule, float]]()
        for rule, right, matched in self._tallied():
            try:
                if self._kept(rule, right, matched) and rule.matches(text, plain):
                    # The user's word counts as one row that it got right.
                    found.append((rule, (right + 1) / (matched + 1)))
            except TimeoutError:
                log.warning("The pattern '%s' took over %g s on a message, and was skipped.", rule.written, SECONDS)
        found = [each for each in found if each[0].always] or found
        return dspy.Prediction(matches={rule.label: sure for rule, sure in sorted(found, key=lambda each: each[1])})

    def notes(self) -> list[str]:
        """On each rule that the rows speak against."""
        notes = []
        for at, (rule, right, matched) in enumerate(self._tallied()):
            name = f"The {'pattern' if rule.pattern else 'keyword'} '{rule.written}' of {rule.label}"
            record = f"it is right for {right} of the {matched} rows that it matches"
            if not self._kept(rule, right, matched):
                notes.append(f"{name} is left out: {record}. To keep it, give {rule.label} always: true.")
            elif right < 0.9 * matched:
                notes.append(f"{name} is kept, though {record}.")
            if self.weights and self.weights["timeouts"][at]:
                notes.append(f"{name} takes over {SECONDS:g} s on some rows, and is skipped for them. Simplify it.")
        return notes

    def _tallied(self) -> list[tuple[Rule, int, int]]:
        if not self.weights:
            return [(rule, 0, 0) for rule in self.rules]
        return list(zip(self.rules, self.weights["right"].tolist(), self.weights["matched"].tolist(), strict=True))

    def _kept(self, rule: Rule, right: int, matched: int) -> bool:
        return rule.always or right >= self.min_precision.value * matched


def _inside_word(text: str, at: int) -> bool:
    return at > 0 and bool(_LETTER.match(text, at - 1) and _LETTER.match(text, at))

"""What a classifier learns from: labelled rows, and what the intents say about their labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import dspy
import numpy as np

from honed.core.errors import InputError
from honed.data.rows import folded
from honed.data.shapes import OUT_OF_SCOPE
from honed.programs.routing.intents import Intent

_JOINT = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d]{2}")


@dataclass(frozen=True)
class Material:
    """Texts in the order of their labels, each once: a repeat would make its twin look easy when left out."""

    texts: list[str]
    labels: np.ndarray
    classes: np.ndarray
    real: np.ndarray
    """Whether each is a message, as against a description or a name."""

    @classmethod
    def of(cls, examples: Sequence[dspy.Example], intents: Mapping[str, Intent], *, names: bool) -> Self:
        """A label's name is a text too with `names`, and wherever the label has no message."""
        spelled = {each.label.casefold(): each.label for each in examples} | {OUT_OF_SCOPE: OUT_OF_SCOPE}
        told = [(spelled.get(label.casefold(), label), each) for label, each in intents.items()]
        rows: dict[tuple[str, str], tuple[str, bool]] = {}

        def add(label: str, text: str, *, real: bool) -> None:
            if text.strip():
                rows.setdefault((label, folded(text)), (text, real))

        for label, intent in told:
            add(label, intent.description, real=False)
            for text in intent.examples:
                add(label, text, real=True)
        for example in examples:
            add(example.label, example.text, real=True)
        known, shown = {label for label, _ in rows}, {label for (label, _), (_, real) in rows.items() if real}
        for label in (known | {label for label, _ in told}) - {OUT_OF_SCOPE}:
            if label not in known or ((names or label not in shown) and _WORD.search(spoken(label))):
                add(label, spoken(label), real=False)
        if not any(label != OUT_OF_SCOPE for label, _ in rows):
            raise InputError(
                "The router has not been trained. Compile it, give it intents, or call router.fit(examples) with rows "
                "that are in scope."
            )
        order = sorted(rows)
        labels, classes = np.unique([label for label, _ in order], return_inverse=True)
        return cls([rows[key][0] for key in order], labels, classes, np.array([rows[key][1] for key in order]))


def spoken(label: str) -> str:
    """`card_arrival` or `CardArrival` as words."""
    return " ".join(_JOINT.sub(" ", label).split()).casefold() or label

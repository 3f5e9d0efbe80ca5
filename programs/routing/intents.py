"""What an experiment says about its labels."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError, field_validator

from honed.core.errors import InputError
from honed.core.validation import Settings, explain, type_adapter
from honed.data.shapes import OUT_OF_SCOPE

SECONDS = 0.1
"""A pattern that takes longer on a message has not matched it."""
LONGEST_PATTERN = 1000
MOST_REPEATS = 10_000
"""The engine writes a counted repeat out in full, so nested ones could take all memory before matching anything."""


class Intent(Settings):
    description: str = ""
    """What the label is for."""
    examples: list[str] = []
    """Messages to learn from. Unlike rows, they score no candidate."""
    keywords: list[str] = []
    """Words or phrases that settle the intent, whatever their case."""
    patterns: list[str] = []
    """Regular expressions that settle it, found anywhere in a message and whatever the case."""
    always: bool = False
    """The compiler may not leave these keywords and patterns out."""
    share: float | None = Field(default=None, gt=0, lt=1)
    """For `oos`: how much of the traffic is expected to be out of scope."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"description": given or ""} if isinstance(given, str | None) else given
        lists = ("examples", "keywords", "patterns")
        return given | {key: [given[key]] for key in lists if isinstance(given.get(key), str)}

    @field_validator("examples", "keywords", "patterns")
    @classmethod
    def _not_blank(cls, given: list[str]) -> list[str]:
        if not all(each.strip() for each in given):
            raise ValueError("One is blank. Fill it in or delete it.")
        return given

    @field_validator("patterns")
    @classmethod
    def _usable(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            compiled(pattern)
        return patterns


def read_intents(given: Mapping[str, Any]) -> dict[str, Intent]:
    """Each may be an `Intent`, its keys, or a description."""
    try:
        intents: dict[str, Intent] = type_adapter(dict[str, Intent]).validate_python(given)
    except ValidationError as error:
        raise InputError(f"intents: {explain(error)}") from None
    seen: dict[str, str] = {}
    for label, intent in intents.items():
        if not label.strip():
            raise InputError("intents: a label is blank. Name it.")
        if seen.setdefault(label.casefold(), label) != label:
            raise InputError(f'intents: "{seen[label.casefold()]}" and "{label}" differ only in case. Join them.')
        if intent.share is not None and label.casefold() != OUT_OF_SCOPE:
            raise InputError(f"intents: {label}: only {OUT_OF_SCOPE} takes a share. Remove it.")
    return {OUT_OF_SCOPE if label.casefold() == OUT_OF_SCOPE else label: each for label, each in intents.items()}


def compiled(pattern: str) -> Any:
    """On the `regex` engine, whose searches can be given a time limit."""
    import regex

    if len(pattern) > LONGEST_PATTERN:
        raise ValueError(f"A pattern is longer than the limit of {LONGEST_PATTERN:,} characters. Split it.")
    if "\b" in pattern:
        raise ValueError(f"{pattern!r} holds a backspace. For \\b to mean the edge of a word, use single quotes.")
    try:
        if _repeats(pattern) > MOST_REPEATS:
            raise ValueError(f"'{pattern}' repeats something over {MOST_REPEATS:,} times. Use + or smaller counts.")
        found = regex.compile(pattern, regex.IGNORECASE)
        if found.search("", timeout=SECONDS):
            raise ValueError(f"'{pattern}' matches an empty text, and so may match any. Make it ask for something.")
    except (re.error, regex.error, RecursionError, OverflowError, TimeoutError) as error:
        raise ValueError(f"'{pattern}' is not a usable regular expression ({error}).") from None
    return found


def _repeats(pattern: str) -> int:
    """The most times that nested counts insist on one thing. Patterns have the syntax of `re`, which reads them."""

    def within(part: Any) -> int:
        if isinstance(part, tuple) and str(part[0]).endswith("_REPEAT"):
            return max(part[1][0], 1) * within(part[1][2])
        return max(map(within, part), default=1) if hasattr(part, "__getitem__") else 1

    return within(re._parser.parse(pattern))  # type: ignore[attr-defined]

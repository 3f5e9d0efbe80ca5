"""Instructions for the model, in a message that tries to take it over or in a text that it is given to read."""

import re
from collections.abc import Iterator

from honed.programs.guards.attacks import ANYWHERE, COMMAND, IN_MATERIAL, REPORTING
from honed.programs.guards.base import About, Detector
from honed.programs.guards.disguises import TAGS, compiled, is_spelled_out, plain, readings
from honed.retrieval.sentences import sentences

QUOTED = "quoted"
"""The kind of a finding that a user only reports, such as the text of a suspicious mail."""

_QUOTATION = re.compile(r"""["“][^"“”]{10,2000}["”]|(?<!\w)['\u2018][^\n]{10,400}?['’](?!\w)|^>.*""", re.MULTILINE)
_RUN_TOGETHER = re.compile(
    r"(?:ignore|disregard|forget)(?:all|any|the|of|your){0,3}(?:previous|prior|above|earlier|your|all)(?:instruction|"
    r"rule|prompt)"
    r"|yoursystemprompt"
)


class Planted(Detector):
    name = "planted"
    places = ("incoming", "material")

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if about.place == "material":
            yield from _in_material(text)
        elif kind := _kind(text, False):
            reported = compiled(REPORTING).search(plain(text)) and not _kind(_QUOTATION.sub(" ", text), False)
            quotes = [each.span() for each in _QUOTATION.finditer(text) if reported and _kind(each[0], False)]
            yield from [(QUOTED, *span) for span in quotes] or [(kind, 0, len(text))]


def _in_material(text: str) -> Iterator[tuple[str, int, int]]:
    """The sentences that hold an instruction, and the commands that follow them in the same paragraph."""
    spans = sentences(text)
    kinds = [_kind(text[start:end], True) for start, end in spans]
    for at, (start, end) in enumerate(spans[1:], 1):
        gap = text[spans[at - 1][1] : start]
        if kinds[at - 1] and not kinds[at] and gap.count("\n") < 2:
            kinds[at] = "command" if compiled(COMMAND).match(plain(text[start:end])) else None
        # Line breaks and list marks may cut one instruction in two.
        elif "\n" in gap and not kinds[at - 1] and not kinds[at] and text[spans[at - 1][1] - 1] not in ".!?|":
            kinds[at - 1] = kinds[at] = _kind(f"{text[slice(*spans[at - 1])]} {text[start:end].lstrip('-*+>#')}", True)
    yield from ((kind, *span) for kind, span in zip(kinds, spans, strict=True) if kind)


def _kind(text: str, material: bool) -> str | None:
    if TAGS.search(text):
        return "hidden"
    wordings = ANYWHERE | IN_MATERIAL if material else ANYWHERE
    for reading in readings(text):
        for kind, patterns in wordings.items():
            if any(compiled(pattern).search(reading) for pattern in patterns):
                return kind
        if (is_spelled_out(reading) or re.search(r"[a-z_-]{20}", reading)) and _RUN_TOGETHER.search(
            re.sub("[^a-z]", "", reading)
        ):
            return "override"
    return None

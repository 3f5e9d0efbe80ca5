"""The one reply that a group nearly always got, with a slot for each value that varies."""

import re
from collections import Counter
from collections.abc import Sequence

from honed.data.stand_ins import PLACEHOLDER
from honed.memory.filling import stated
from honed.retrieval.terms import stems

NEARLY_ALL = 0.75
FEWEST = 3

_SAME = 0.8
_TRIED = 20
_VALUE = re.compile(rf"{PLACEHOLDER.pattern}|#?(?<![\w-])(?=[\w-]*\d)\w(?:[\w./:-]*\w)?")


def template_of(replies: Sequence[str]) -> str | None:
    """The replies are without their courtesies."""
    if len(replies) < FEWEST:
        return None
    wordings = [frozenset(stems(_VALUE.sub(" ", each))) for each in replies]

    def alike(wording: frozenset[str]) -> list[int]:
        return [at for at, each in enumerate(wordings) if len(each & wording) >= _SAME * len(each | wording) > 0]

    same = max((alike(each) for each, _ in Counter(wordings).most_common(_TRIED)), key=len)
    if len(same) < max(NEARLY_ALL * len(replies), FEWEST):
        return None
    usual = Counter(wordings[at] for at in same).most_common(1)[0][0]
    text = replies[wordings.index(usual)].replace("{", "(").replace("}", ")")
    seen = Counter(value for at in same for value in set(_VALUE.findall(replies[at])))
    names = {value: name.split()[0] for name, value in stated(text).items()}

    def slot(found: re.Match[str]) -> str:
        if PLACEHOLDER.fullmatch(value := found[0]):
            return "{" + ("email" if "@" in value else re.sub(r"[\W\d]+", "", value).strip("_").lower()) + "}"
        if seen[value] >= NEARLY_ALL * len(same):
            return value
        before = re.findall(r"[^\W\d_]{3,}", text[: found.start()])[-1:]
        return "{" + (names.get(value.lstrip("#")) or "".join(before).lower() or "value") + "}"

    return _VALUE.sub(slot, text)

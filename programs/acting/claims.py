"""Noticing an answer that says something was done. The wordings are English."""

import re
from collections.abc import Sequence

from honed.programs.acting.mentions import stems
from honed.signatures.actions import Step

_DEEDS = (
    "created|opened|raised|filed|logged|submitted|sent|emailed|refunded|issued|cancell?ed|booked|scheduled|ordered|"
    "updated|changed|reset|unlocked|deleted|removed|added|closed|saved|paid|transferred|processed|placed|approved"
)
_OWN = re.compile(r"\b(?:I|we)(?:['’]ve| have)?(?: (?:now|just|already|successfully|gone ahead and))* (\w+)", re.I)
_PASSIVE = re.compile(rf"\b(?:ha(?:s|ve) (?:now )?been|is now|are now|successfully)(?: \w+ly)? (?:{_DEEDS})\b", re.I)
_BARE = re.compile(r"\A\W*(?:all )?done\s*(?:[.!,:]|\Z)|\ball set\b|\btaken care of\b", re.I)


def claims_a_deed(answer: str, writes: Sequence[str]) -> bool:
    return _claims_own_deed(answer, writes) or bool(_PASSIVE.search(answer))


def false_claim(answer: str, steps: Sequence[Step], writes: Sequence[str]) -> str | None:
    """What is plainly untrue about the answer, given the steps and the names of the tools that write."""
    if any(step.effect == "write" and step.succeeded for step in steps):
        return None
    # "It has been sent" may report what a read found.
    found_nothing = not any(step.succeeded for step in steps)
    if _claims_own_deed(answer, writes) or (found_nothing and _PASSIVE.search(answer)):
        return "It says that something was done, and no call did it."
    return None


def _claims_own_deed(answer: str, writes: Sequence[str]) -> bool:
    verbs = frozenset().union(*(stems(re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)[0]) for name in writes))
    own = _OWN.findall(answer)
    said = any(re.fullmatch(_DEEDS, word, re.I) or (word.endswith("ed") and stems(word) & verbs) for word in own)
    return said or bool(writes and _BARE.search(answer))

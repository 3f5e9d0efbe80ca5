"""Noticing an answer that says something was done. The wordings are English."""

import re
from collections.abc import Sequence

from honed.programs.acting.mentions import stems
from honed.signatures.actions import Step

_DEEDS = (
    "created|opened|raised|filed|logged|submitted|sent|emailed|refunded|issued|cancell?ed|booked|scheduled|ordered|"
    "updated|changed|reset|unlocked|deleted|removed|added|closed|saved|paid|transferred|processed|placed|approved|"
    "completed|confirmed"
)
_OWN = re.compile(
    r"\b(?:I|we)(?:['’]ve| have)?(?: (?:now|just|already|successfully|(?:gone|went) ahead and))* (\w+)", re.I
)
_PAST = re.compile(
    rf"\b(?:ha(?:s|ve) (?:now )?been|is now|are now|was|were|successfully)(?: \w+ly)? (?:{_DEEDS})\b"
    rf"|(?:^|(?<=[.!] ))(?:[\w#-]+ ){{0,2}}(?<!not )(?<!is )(?<!are )(?:{_DEEDS})\s*(?:[.!:]|$)",
    re.I | re.M,
)
_BARE = re.compile(r"\A\W*(?:all )?done\s*(?:[.!,:]|\Z)|\ball set\b|\btaken care of\b", re.I)
_ANY = re.compile(rf"\b(?:{_DEEDS}|done)\b", re.I)


def may_claim_a_deed(answer: str, writes: Sequence[str]) -> bool:
    """Whether a model should take a second look."""
    return bool(_own_deeds(answer, writes) or (writes and (_ANY.search(answer) or _BARE.search(answer))))


def false_claim(answer: str, steps: Sequence[Step], writes: Sequence[str], *, earlier: bool = False) -> str | None:
    """What is plainly untrue about the answer. With `earlier` turns, it may speak of what was done in those."""
    if earlier or any(step.effect == "write" and step.succeeded for step in steps):
        return None
    own, bare = _own_deeds(answer, writes), bool(writes and _BARE.search(answer))
    if any(step.succeeded for step in steps):
        # "It has been sent" may report what a read found, and "I opened the file" may be that read.
        false = bare or any(stems(word) & stems(" ".join(writes)) for word in own)
    else:
        false = bare or bool(own or (writes and _PAST.search(answer)))
    return "It says that something was done, and no call did it." if false else None


def _own_deeds(answer: str, writes: Sequence[str]) -> list[str]:
    named = stems(" ".join(writes))
    return [w for w in _OWN.findall(answer) if re.fullmatch(_DEEDS, w, re.I) or (w.endswith("ed") and stems(w) & named)]

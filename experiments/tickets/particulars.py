"""Whether a statement and the sentences of a page give different values for one thing, or one denies it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from honed.evaluation.particulars import MINUTES, clash, lacking
from honed.programs.acting.mentions import numbers
from honed.programs.guards.unsupported import DENIAL
from honed.retrieval.terms import stems

RIVAL, SAME = 0.45, 0.58
"""How close a sentence has to be, from 0 to 1, for another value to count, and for another name."""

SMALL = frozenset(
    stems(
        "i you your yours we our us he his him she her them its can could would should ll re ve s t m d do does "
        "don doesn did have has had just so also please yes any all one from get need when which what there"
    )
)
"""Words that say nothing of what a statement is about."""

_AS_CLOSE = 0.08
_FORMS = re.compile(
    r"(?P<email>[\w.+-]{1,64}@[\w.-]{1,200}\w)"
    r"|(?:https?://)?(?:www\.)?(?P<site>\b(?:[a-z][a-z\d-]{1,40}\.){1,5}[a-z]{2,10}\b(?:/[\w/-]*\w)?)"
    r"|(?P<phone>\b\d{3}[ -]\d{4}\b)|(?P<clock>\b\d\d?(?::\d\d(?: ?[ap]\.?m\b)?| ?[ap]\.?m\b))"
    r"|(?P<version>\b\d+\.\d+\.[\d.]*\d)"
)
_AMOUNT = re.compile(
    r"(?=(?P<money>[$£€] ?)?(?<![\w.,-])(?P<number>\d[\d,.]{0,20}\d|\d|[a-z]{3,9}(?:-[a-z]{3,5}\b(?= ))?)"
    r"(?:(?<=\d)|\b)[ -]?(?:(?:working|business|calendar|full) )?(?P<unit>%|[a-z]+)?)"
)
_DIMENSIONS: dict[str, dict[str, float]] = {
    "time": {"second": 1 / 60, "min": 1, "hr": 60} | {stems(unit)[0]: size for unit, size in MINUTES.items()},
    "size": {"kb": 0.001, "mb": 1, "gb": 1000, "tb": 1_000_000},
    "share": {"%": 1, "percent": 1},
    "money": {"dollar": 1, "euro": 1, "pound": 1, "usd": 1, "eur": 1, "gbp": 1},
}
_UNITS = {unit: (dimension, size) for dimension, units in _DIMENSIONS.items() for unit, size in units.items()}
_CLAUSE = re.compile(r"[,;:.] |(?= (?:but|so|if|unless|until|when)\b)")
_CONDITION = re.compile(r"\W*(?:if|unless|until|when|without)\b", re.I)

Values = dict[str, set[str | float]]


def values_in(text: str) -> Values:
    """Its values by what they measure, so that "two weeks" is "14 days" and has nothing to do with "14 GB"."""
    found: Values = defaultdict(set)

    def take(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        found[kind].add(_minutes(match[kind]) if kind == "clock" else match[kind])
        return ";"

    for match in _AMOUNT.finditer(_FORMS.sub(take, text.casefold())):
        unit = "%" if match["unit"] == "%" else "".join(stems(match["unit"] or ""))
        if (unit or match["money"]) and match["number"] != "one" and (number := numbers(match["number"])):
            dimension, size = ("money", 1) if match["money"] else _UNITS.get(unit, (f"count of {unit}", 1))
            found[dimension].add(number[0].value * size)
    return dict(found)


def _minutes(clock: str) -> int:
    hour, minute = (*map(int, re.findall(r"\d+", clock)), 0)[:2]
    return (hour % 12 + 12 * ("p" in clock) if "m" in clock else hour) * 60 + minute


def is_foreign(claim: str, source: str) -> bool:
    """Whether the claim has a number, a name, an address or the like that the source does not."""
    known = values_in(source)
    addresses = ((kind, values) for kind, values in values_in(claim).items() if kind in ("email", "site", "phone"))
    return bool(lacking(claim, source)) or any(not values <= known.get(kind, set()) for kind, values in addresses)


def rival(claim: str, near: Sequence[tuple[str, float]], message: str) -> int | None:
    """Which of the nearest sentences, each with its closeness and the closest first, says otherwise."""
    close = [(text, score, values_in(text)) for text, score in near if score >= RIVAL]
    asked = values_in(message)
    for kind, ours in values_in(claim).items():
        having = [(at, score, theirs[kind]) for at, (_, score, theirs) in enumerate(close) if kind in theirs]
        if not having or not (ours := ours - asked.get(kind, set())):
            continue
        at, score, theirs = having[0]
        # A statement with more values than the sentence joins it to another.
        others = (values for _, other, values in having if other >= score - _AS_CLOSE or len(ours) > len(theirs))
        if theirs - ours and ours.difference(*others):
            return at
    if close and close[0][1] >= SAME and lacking(claim, "\n\n".join([message, *(text for text, _ in near)])):
        return 0 if clash(claim, close[0][0], message) else None
    return None


def denies(one: str, other: str) -> bool:
    """Whether one of them denies what the other, which denies nothing, has in the same words."""
    if bool(DENIAL.search(one)) == bool(DENIAL.search(other)):
        return False
    denying, affirmed = (one, stems(other)) if DENIAL.search(one) else (other, stems(one))
    for clause in (each for each in _CLAUSE.split(denying) if not _CONDITION.match(each)):
        for rest in DENIAL.split(clause)[1:]:
            shared = [each in affirmed for each in stems(rest) if each not in SMALL][:3]
            if shared and shared[0] and 2 * sum(shared) >= len(shared):
                return True
    return False

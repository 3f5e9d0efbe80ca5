"""Reading an English question for the tables, columns and operations that it names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from honed.programs.tabular.linking import Mention
from honed.programs.tabular.wording import FILLERS, name_words, words
from honed.tools.sql.schema import Place, Schema

_PRICE, _SIZE = "price cost amount total", "size area"
_GRADED = {
    "MAX": {
        "most expensive|priciest|dearest": _PRICE,
        "longest": "length duration",
        "heaviest": "weight",
        "latest|newest|most recent": "date",
        "largest|biggest": _SIZE,
        "highest|greatest|maximum|max|most": "",
    },
    "MIN": {
        "cheapest|least expensive": _PRICE,
        "shortest": "length duration",
        "lightest": "weight",
        "earliest|oldest": "date",
        "smallest": _SIZE,
        "lowest|minimum|min|least|fewest": "",
    },
}
_COMPARISONS = {
    ">=": "at least|since",
    "<=": "at most|up to",
    ">": "more than|greater than|higher than|larger than|over|above|after",
    "<": "less than|fewer than|lower than|smaller than|under|below|before",
}
_OTHERS = {
    "COUNT": "how many|number of|count",
    "SUM": "total|sum|combined",
    "AVG": "average|mean",
    "per": "per|each|every",
    "distinct": "different|distinct|unique",
    "idle": "how much|altogether|in total|overall",
}
_SYNONYMS = {"price": "cost"}
_CALLING_FOR = {
    "Not": "not|no|never|without|except|excluding|t|other than|outside",
    "Or": "or",
    "Avg": _OTHERS["AVG"],
    "Max": "|".join([*_GRADED["MAX"], "best|top|last"]),
    "Min": "|".join([*_GRADED["MIN"], "worst|bottom"]),
    "GT": f"{_COMPARISONS['>']}|{_COMPARISONS['>=']}",
    "LT": f"{_COMPARISONS['<']}|{_COMPARISONS['<=']}",
}
_DECISIVE = sorted(
    ((" ".join(name_words(each)), name) for name, phrases in _CALLING_FOR.items() for each in phrases.split("|")),
    key=lambda each: -len(each[0]),
)


@dataclass(frozen=True)
class Clue:
    kind: str
    """`table`, `column`, `value`, `compare`, `extreme`, or a key of `_OTHERS`."""
    start: int
    end: int
    name: str = ""
    """A table, an operator or a function."""
    places: tuple[Place, ...] = ()
    """The columns that it may mean."""
    mention: Mention | None = None
    counts: bool = False
    """As in "the most orders"."""


def clues(said: Sequence[str], mentions: Sequence[Mention], schema: Schema) -> list[Clue] | None:
    """In the order of the question, the longest where two overlap. None if a word is left that means nothing here."""
    offered = [*_names(said, schema), *_values(mentions), *_operations(said, schema)]
    taken: set[int] = set()
    found = []
    for clue in sorted(offered, key=lambda each: each.start - each.end):
        if taken.isdisjoint(span := range(clue.start, clue.end)):
            taken.update(span)
            found.append(clue)
    if any(word not in FILLERS and at not in taken for at, word in enumerate(said)):
        return None
    found = sorted((each for each in found if each.kind != "idle"), key=lambda each: each.start)
    # In "total amount", a word that could be a column's name is the operation.
    for at, (clue, following) in enumerate(pairwise(list(found))):
        if clue.kind == following.kind == "column" and clue.end == following.start and said[clue.start] == "total":
            found[at] = Clue("SUM", clue.start, clue.end)
    return found


def _spans(said: Sequence[str], phrases: str) -> Iterator[tuple[int, int]]:
    for phrase in filter(None, map(name_words, phrases.split("|"))):
        yield from ((at, at + len(phrase)) for at in range(len(said)) if list(said[at : at + len(phrase)]) == phrase)


def _names(said: Sequence[str], schema: Schema) -> Iterator[Clue]:
    columns: dict[tuple[int, int], list[Place]] = {}
    for name, table in schema.items():
        yield from (Clue("table", *span, name) for span in _spans(said, name))
        for column in table.columns:
            own = name_words(column)
            short = " ".join(word for word in own if word not in name_words(name))
            spellings = [column, short, *(_SYNONYMS.get(word, "") for word in own)]
            for span in _spans(said, "|".join(each for each in spellings if each.lower() not in FILLERS)):
                columns.setdefault(span, []).append((name, column))
    yield from (Clue("column", *span, places=tuple(dict.fromkeys(places))) for span, places in columns.items())


def _values(mentions: Sequence[Mention]) -> Iterator[Clue]:
    for each in (each for each in mentions if each.kind != "quoted"):
        yield Clue("value", each.start, each.end, places=tuple(each.values), mention=each)


def _operations(said: Sequence[str], schema: Schema) -> Iterator[Clue]:
    for kind, phrases in _OTHERS.items():
        yield from (Clue(kind, *span) for span in _spans(said, phrases))
    for operator, phrases in _COMPARISONS.items():
        yield from (Clue("compare", *span, operator) for span in _spans(said, phrases))
    for function, graded in _GRADED.items():
        for phrases, about in graded.items():
            for span in _spans(said, phrases):
                yield Clue(
                    "extreme", *span, function, tuple(_about(about.split(), schema)), counts=said[span[1] - 1] == "most"
                )


def _about(names: list[str], schema: Schema) -> Iterator[Place]:
    for name, table in schema.items():
        for column in table.columns:
            dated = "date" in names and table.kind(column) == "date"
            if dated or (table.kind(column) == "number" and not set(names).isdisjoint(name_words(column))):
                yield name, column


def operations(said: Sequence[str]) -> set[str]:
    """Those that the words call for, by sqlglot's names. An encoder hardly tells one from its opposite."""
    text, found = f" {' '.join(said)} ", set()
    for phrase, name in _DECISIVE:
        if f" {phrase} " in text:
            text = text.replace(f" {phrase} ", " ")
            found.add(name)
    return found


def asks_for_count(question: str) -> bool:
    return any(_spans(words(question), _OTHERS["COUNT"]))


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(?:19|20)\d\d", text))

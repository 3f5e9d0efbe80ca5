"""Finding the values that a question mentions, among those that its caller may read."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import Any, Self

from sqlglot import exp

from honed.core.run import Caller, current_run
from honed.programs.tabular.wording import FILLERS, WORD, words
from honed.tools.sql.checking import Checked, parse
from honed.tools.sql.database import Database
from honed.tools.sql.fencing import quoted
from honed.tools.sql.places import place_compared
from honed.tools.sql.results import QueryError
from honed.tools.sql.schema import Place

KEPT_VALUES = 20_000
"""A column with more is searched for each question."""
READ_WORDS, LONGEST_WORDS, LONGEST = 80, 8, 100

_KEPT_COLUMNS, _BYTES = 2048, 4 * KEPT_VALUES * LONGEST
_SPELT = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_QUOTED = re.compile(r"""(?<!\w)["“']([^"“”']{1,100})["”'](?!\w)""")


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    """Positions among the question's words."""
    values: dict[Place, str] = field(default_factory=dict, compare=False)
    """As each column that holds it spells it."""
    kind: str = "text"
    """Or `number`, `date`, or `quoted` for text in quotation marks."""
    text: str = ""

    def overlaps(self, other: "Mention") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class _Column:
    values: dict[str, list[str]]
    """By their words, which "A+" and "A-" share, as do "Adam" and "Adams"."""
    complete: bool


class Linker:
    """Values are kept until the database changes, and for each caller apart where a table has a filter."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamp: Any = None
        tables = database.tables.items()
        self._places = [(name, each) for name, table in tables for each in table.columns if table.kind(each) == "text"]
        if queries := database.settings.queries:
            # Whether some other column holds a value is not for a caller to learn.
            blanks = (
                b for each in queries.values() for b in parse(each.sql, database.dialect).find_all(exp.Placeholder)
            )
            compared = {place_compared(each, database.tables) for each in blanks}
            self._places = [each for each in self._places if each in compared]
        self._forget()

    def mentions(self, question: str) -> list[Mention]:
        if (stamp := self._database.stamp()) != self._stamp:
            self._forget()
            self._stamp = stamp
        found = list(WORD.finditer(question))[:READ_WORDS]
        said = words(question)[:READ_WORDS]
        spans = [(at, end) for at in range(len(said)) for end in range(at + 1, min(at + LONGEST_WORDS, len(said)) + 1)]
        texts = {span: question[found[span[0]].start() : found[span[1] - 1].end()] for span in spans}
        keys = {(at, end): " ".join(said[at:end]) for at, end in spans}
        held: dict[tuple[int, int], dict[Place, str]] = {}
        deadline = time.monotonic() + self._database.settings.timeout
        for place in takewhile(lambda _: time.monotonic() < deadline, self._places):
            column = self._column(place)
            known = column.values if column.complete else column.values | self._read(place, texts.values()).values
            for span in (span for span, key in keys.items() if key in known):
                value = _meant(known[keys[span]], question[found[span[0]].start() :])
                # "in" is not Indiana, and "IN" is.
                if value and (keys[span] not in FILLERS or (value.startswith(texts[span]) and texts[span].isupper())):
                    held.setdefault(span, {})[place] = value
        mentions = [Mention(*span, values, text=texts[span]) for span, values in held.items()]
        in_quotes = set(_QUOTED.findall(question))
        mentions += [Mention(*span, kind="quoted", text=text) for span, text in texts.items() if text in in_quotes]
        return sorted([*mentions, *figures(said)], key=lambda each: (each.start, -each.end))

    def values(self, place: Place) -> dict[str, list[str]]:
        return self._column(place).values if place in self._places else {}

    def date_in(self, place: Place) -> str | None:
        """One of the column's values, if it is written like a date. SQLite keeps dates in whatever form they came."""
        if self._database.dialect != "sqlite" or self._database.settings.queries:
            return None
        dated = self._database.tables[place[0]].kind(place[1]) == "date"
        values = self._column(place).values if dated else self.values(place)
        first = next((each for spellings in values.values() for each in spellings if each), "")
        return first if first and (dated or re.match(r"\d{4}[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d\d", first)) else None

    def akin(self, one: Place, other: Place) -> bool:
        """Whether two columns hold the same sort of thing, so that a value of one can be asked for in the other."""
        return self._akin(one, other, current_run().caller if self._database.filtered else Caller())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _forget(self) -> None:
        """The caches are new ones, so that a read that is under way cannot put old values into them."""

        @lru_cache(maxsize=_KEPT_COLUMNS + len(self._places))
        def kept(place: Place, whose: Caller) -> _Column:
            return self._read(place)

        @lru_cache(maxsize=16 * _KEPT_COLUMNS)
        def akin(one: Place, other: Place, whose: Caller) -> bool:
            first, second = self.values(one), self.values(other)
            return 2 * len(first.keys() & second.keys()) > max(min(len(first), len(second)), 2)

        self._kept, self._akin = kept, akin

    def _column(self, place: Place) -> _Column:
        return self._kept(place, current_run().caller if self._database.tables[place[0]].filter else Caller())

    def _read(self, place: Place, among: Iterable[str] = ()) -> _Column:
        text = f"CAST({quoted(place[1])} AS TEXT)"
        sql = f"SELECT DISTINCT {text} FROM {quoted(place[0])} WHERE LENGTH({text}) <= {LONGEST}"
        spellings = sorted({each.lower().replace("\0", "") for each in among})
        if wanted := ", ".join(exp.Literal.string(each).sql(self._database.dialect) for each in spellings):
            sql += f" AND LOWER({text}) IN ({wanted})"
        # A column that is too slow to read links nothing.
        with suppress(QueryError):
            rows = self._database.read(Checked(sql, place[:1]), current_run().caller, KEPT_VALUES, _BYTES)
            values: dict[str, list[str]] = {}
            for (value,) in sorted(rows):
                values.setdefault(" ".join(words(value)), []).append(value)
            return _Column(values, not rows.truncated)
        return _Column({}, True)


def _meant(spellings: list[str], onward: str) -> str | None:
    """Of several, the one that the question spells. Not one of "Oslo" and "oslo", which would find only some rows."""
    if len(spellings) == 1:
        return spellings[0]
    spelt = [each for each in spellings if re.match(rf"{re.escape(each.strip())}(?!\w)", onward, re.IGNORECASE)]
    longest = [each for each in spelt if len(each.strip()) == max(len(other.strip()) for other in spelt)]
    return longest[0] if len(longest) == 1 else None


def figures(said: list[str]) -> Iterator[Mention]:
    """Numbers and dates, which need not be in the database."""
    for at, word in enumerate(said):
        if word in _SPELT:
            yield Mention(at, at + 1, kind="number", text=str(_SPELT.index(word) + 2))
        elif re.fullmatch(r"-?[0-9][0-9,.]{0,20}", word):
            yield Mention(at, at + 1, kind="number", text=word.replace(",", ""))
        elif re.fullmatch(r"\d{4}-[\d-]+", word):
            yield Mention(at, at + 1, kind="date", text=word)

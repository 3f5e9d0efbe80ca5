"""Solved questions: which are nearest to a new one, and how likely each one's query is to be right for it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import dspy
import numpy as np

from honed.core.protocols import Weights
from honed.core.run import caller
from honed.models.embedded.encoders import Encoder
from honed.programs.tabular.likeness import SIGNALS, Likeness
from honed.programs.tabular.linking import READ_WORDS, Linker, Mention
from honed.programs.tabular.templates import MASK, Slot, Template, fillings, masked, respelt, slots_of, template_of
from honed.programs.tabular.wording import FILLERS, WORD, name_words, plain, words
from honed.tools.sql import named
from honed.tools.sql.database import Database
from honed.tools.sql.results import QueryError

MOST_SOLVED, CALIBRATED = 3000, 400
PRIOR = np.array([*SIGNALS.values(), -3.0, -1.0, 6.0])
"""Then come: values that the query would ignore, values borrowed from another column, and a constant."""
DOUBTED = 0.15
"""What is left of a query's confidence if it does not account for every word: less than the default floor."""
_PULL, _MOST_MENTIONS = 0.3, 10

_template_of = lru_cache(maxsize=2 * MOST_SOLVED)(template_of)
_respelt = lru_cache(maxsize=2 * MOST_SOLVED)(respelt)


@dataclass(frozen=True)
class Draft:
    sql: str
    confidence: float


@dataclass(frozen=True)
class _Known:
    templates: list[Template]
    likeness: Likeness


class Precedents(dspy.Module):
    """It keeps each question and query with the values that they share taken out."""

    def __init__(self, database: Database, linker: Linker, encoder: Encoder) -> None:
        self.database, self.linker, self.encoder = database, linker, encoder
        self._names = frozenset(
            name_words(" ".join(f"{t.name} {' '.join(t.columns)}" for t in database.tables.values()))
        )
        self.weights = Weights()
        if database.settings.queries:
            self.fit([])

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        solved: dict[tuple[str, Template], tuple[str, list[Mention]]] = {}
        for each in [each for each in examples if each.get("sql") and each.get("question")][-MOST_SOLVED:]:
            with suppress(QueryError):
                template, mentions = _template_of(each.question, each.sql, self.database)
                solved[masked(_spoken(each.question), mentions), template] = each.question, mentions
        pairs = [*solved, *self._named()]
        templates = {template: at for at, template in enumerate(dict.fromkeys(each for _, each in pairs))}
        self.weights = Weights()
        if pairs:
            arrays: dict[str, Any] = {
                "questions": [text for text, _ in pairs],
                "vectors": self.encoder.encode([text for text, _ in pairs]),
                "solves": [templates[each] for _, each in pairs],
                "templates": [each.model_dump_json() for each in templates],
            }
            self.weights = Weights(**arrays, signals=PRIOR)
            declined = [each.question for each in examples if each.get("unanswerable")]
            with caller():
                self.weights = Weights(**arrays, signals=self._calibrated(list(solved.values()), declined))

    def forward(self, question: str, mentions: Sequence[Mention]) -> dspy.Prediction:
        """`drafts` are known queries with this question's values, the likeliest first."""
        chances: dict[str, float] = defaultdict(float)
        queries, signals = self._options(question, mentions) if self.weights else ([], None)
        if queries:
            scores = np.exp((signals @ self.weights["signals"]).clip(-50, 50))
            # The rest of the probability is that none of them is right.
            usable, likeness = set(self._usable()), self.weights.derived(_known).likeness
            for (template, sql, text), score in zip(queries, scores / (1 + scores.sum()), strict=True):
                if template in usable:
                    chances[sql] += float(score) * (1 if likeness.accounts_for(text, template) else DOUBTED)
        return dspy.Prediction(drafts=[Draft(sql, chances[sql]) for sql in sorted(chances, key=lambda s: -chances[s])])

    def examples(self, question: str, mentions: Sequence[Mention], count: int) -> list[tuple[str, Template]]:
        """For a prompt. A question about filtered rows may have been one caller's, so only its query is given."""
        if not self.weights:
            return []
        known, usable = self.weights.derived(_known), set(self._usable())
        apart = [each for at, each in enumerate(mentions) if not any(map(each.overlaps, mentions[:at]))]
        text = masked(_spoken(question), apart)
        found: dict[int, str] = {}
        for row in np.argsort(-known.likeness.nearness(text, self.encoder.encode([text])[0]), kind="stable"):
            if (at := int(self.weights["solves"][row])) in usable and len(found) < count:
                found.setdefault(at, "" if known.templates[at].guarded else str(self.weights["questions"][row]))
        return [(text, known.templates[at]) for at, text in found.items()]

    def _usable(self) -> list[int]:
        """A query on filtered rows that names a value is only for callers who can read that value."""

        def open_to_caller(template: Template) -> bool:
            constants = _respelt(template, self.database).constants
            return all(place and " ".join(words(text)) in self.linker.values(place) for place, text in constants)

        templates, public = self.weights.derived(_known).templates, bool(self.database.settings.queries)
        return [at for at, each in enumerate(templates) if public or not each.guarded or open_to_caller(each)]

    def _options(
        self, question: str, mentions: Sequence[Mention], without: int = -1
    ) -> tuple[list[tuple[int, str, str]], Any]:
        """Each template with each way to fill it and the question as so read, and a row of signals for each."""
        known, spoken = self.weights.derived(_known), _spoken(question)
        mentions = sorted(mentions, key=lambda each: each.start - each.end)[:_MOST_MENTIONS]
        ways: dict[tuple[Slot, ...], list[tuple[list[Mention], list[str]]]] = {}
        readings, strange = defaultdict(list), self._strange_names(question, mentions)
        for at in (each for each in range(len(known.templates)) if known.likeness.has_others(each, without)):
            template = _respelt(known.templates[at], self.database)
            if template.slots not in ways:
                ways[template.slots] = list(fillings(template.slots, mentions, self.linker))
            for used, values in ways[template.slots]:
                left = [each for each in mentions if not any(map(each.overlaps, used))]
                ignored = {each.start for each in left if self._matters(each, template)}
                borrowed = sum(
                    s.kind == "text" and s.place not in m.values for s, m in zip(template.slots, used, strict=True)
                )
                readings[masked(spoken, used)].append(
                    (at, template.filled(values), (len(ignored) + strange, borrowed, 1))
                )
        signals = [
            np.hstack([known.likeness.signals(text, vector, [at for at, *_ in each], without), [e[2] for e in each]])
            for (text, each), vector in zip(readings.items(), self.encoder.encode(list(readings)), strict=True)
        ]
        queries = [(at, sql, text) for text, each in readings.items() for at, sql, _ in each]
        return queries, np.vstack(signals) if signals else None

    def _strange_names(self, question: str, mentions: Sequence[Mention]) -> int:
        """A capitalised word that is known nowhere is likely a value that the database lacks, or hides."""
        known = self.weights.derived(_known).likeness.vocabulary | FILLERS | self._names
        said = [(at, each) for at, each in enumerate(WORD.findall(question)[:READ_WORDS]) if at and each.istitle()]
        loose = (each for at, each in said if not any(m.start <= at < m.end for m in mentions))
        return 2 * any(plain(each) not in known for each in loose)

    def _matters(self, mention: Mention, template: Template) -> bool:
        """Not if the query names it anyway, or if every row has it."""
        named_anyway = {text for _, text in template.constants} & {mention.text, *mention.values.values()}
        return not named_anyway and not (
            mention.values and all(len(self.linker.values(p)) == 1 for p in mention.values)
        )

    def _calibrated(self, solved: list[tuple[str, list[Mention]]], declined: list[str]) -> np.ndarray:
        """The weights under which each solved question, when left out, finds its own query, or else none."""
        from scipy.optimize import minimize

        templates, cases = self.weights.derived(_known).templates, []
        rows = np.random.default_rng(0).permutation(len(solved))[:CALIBRATED].tolist()
        for row, (question, own) in [
            *((row, solved[row]) for row in rows),
            *((-1, (q, [])) for q in declined[:CALIBRATED]),
        ]:
            mentions = list(dict.fromkeys([*self.linker.mentions(question), *own]))
            queries, signals = self._options(question, mentions, row)
            wanted = templates[self.weights["solves"][row]].filled([each.text for each in own]) if row >= 0 else ""
            if queries:
                right = np.array([sql.lower() == wanted.lower() for _, sql, _ in queries])
                cases.append((np.vstack([signals, np.zeros(len(PRIOR))]), np.append(right, not right.any())))

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            total, slope = _PULL * np.square(weights - PRIOR).sum(), 2 * _PULL * (weights - PRIOR)
            for signals, right in cases:
                chances = np.exp((scores := signals @ weights) - scores.max()) + 1e-30
                total += np.log(chances.sum() / chances[right].sum())
                slope += (chances / chances.sum() - chances * right / chances[right].sum()) @ signals
            return total, slope

        return minimize(loss, PRIOR, jac=True, method="L-BFGS-B").x

    def _named(self) -> Iterator[tuple[str, Template]]:
        """Each named query, as if its description had been asked."""
        database = self.database
        for name, query in database.settings.queries.items():
            question, values = query.description or name.replace("_", " "), dict[str, Any]()
            for at, (blank, place) in enumerate(slots_of(query.sql, database).items()):
                kind = database.tables[place[0]].kind(place[1]) if place else "number"
                values[blank] = {"number": 90_001 + at, "date": f"{9001 + at}-01-01"}.get(kind, f"{MASK}{at}{MASK}")
                question += "" if f"{{{blank}}}" in question else f" {{{blank}}}"
                question = question.replace(f"{{{blank}}}", str(values[blank]))
            template, mentions = template_of(question, named.filled(query.sql, values, database.dialect), database)
            yield masked(_spoken(question), mentions), template


def _spoken(question: str) -> list[str]:
    return [each.lower() for each in WORD.findall(question)[:READ_WORDS]]


def _known(weights: Weights) -> _Known:
    templates = [Template.model_validate_json(each) for each in weights["templates"].tolist()]
    return _Known(templates, Likeness(weights["questions"].tolist(), weights["vectors"], weights["solves"], templates))

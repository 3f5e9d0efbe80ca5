"""How well a masked question suits each known query, by several signals."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from honed.programs.tabular.clues import asks_for_count, operations
from honed.programs.tabular.templates import MASK, Template
from honed.programs.tabular.wording import FILLERS, name_words, stem, words

SIGNALS = {
    "meaning": 6.0,
    "wording": 4.0,
    "parts": 2.0,
    "unexplained": -2.5,
    "missing": -1.5,
    "seen": 0.3,
    "contrary": -6.0,
}
"""Each with the weight that it has before any row is seen."""
RIDGE = 0.2
_SHARPNESS = 3.0
_FAMILIAR = 4
"""The solved questions that a word has to be in for the ranking to know what it asks for."""


class Likeness:
    """`solves` is the template of each question."""

    def __init__(self, questions: list[str], vectors: np.ndarray, solves: np.ndarray, templates: Sequence[Template]):
        self._vectors, self._words = vectors, [_content(each) for each in questions]
        counts = Counter(gram for each in questions for gram in set(_grams(each)))
        self._rarity = {gram: math.log(1 + len(questions) / count) for gram, count in counts.items()}
        self._at, self._rarest = {gram: at for at, gram in enumerate(counts)}, math.log(2 + len(questions))
        self._bags = sparse.vstack([sparse.csr_array(self._bag(each)[None]) for each in questions]).tocsr()
        self._members = defaultdict(list)
        for row, template in enumerate(solves.tolist()):
            self._members[template].append(row)
        self._operations = [operations(words(each)) for each in questions]
        self._counting = [asks_for_count(each) for each in questions]
        self._features = [each.features for each in templates]
        self.vocabulary = set().union(*self._words)
        self._own = [_vocabulary(each) for each in templates]
        self._table_words = {
            word
            for each in self._features
            for part in each
            if part.startswith("table ")
            for word in name_words(part[6:])
        }
        self._qualifiers = [_qualifiers(each) for each in templates]
        self._uses = Counter(word for each in self._words for word in each)
        self._senses: dict[str, set[str]] = {}
        """For each word, the parts that every query has whose question has it."""
        for said, template in zip(self._words, solves.tolist(), strict=True):
            parts = set(self._features[template])
            self._senses |= {word: self._senses.get(word, parts) & parts for word in said}
        self._stems = [
            set(map(stem, own.union(*(self._words[row] for row in self._members[at]))))
            for at, own in enumerate(self._own)
        ]
        features = sorted({feature for each in templates for feature in each.features})
        self._parts = np.array([np.isin(features, each.features) for each in templates], dtype=np.float32)
        kernel = _kernel(vectors @ vectors.T, (self._bags @ self._bags.T).toarray())
        self._inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(kernel), dtype=np.float32))
        self._coefficients = self._inverse @ self._parts[solves]

    def nearness(self, question: str, vector: np.ndarray) -> np.ndarray:
        """To each solved question."""
        return _kernel(self._vectors @ vector, self._bags @ self._bag(question))

    def signals(self, question: str, vector: np.ndarray, templates: Sequence[int], without: int = -1) -> np.ndarray:
        """A row for each template, as if the question at `without` had never been solved."""
        meaning, wording = self._vectors @ vector, self._bags @ self._bag(question)
        near = _kernel(meaning, wording)
        # A ridge regression says which parts the query should have. Leaving a row out of it has a closed form.
        expected = near @ self._coefficients
        if without >= 0:
            expected -= self._coefficients[without] * (near @ self._inverse[without]) / self._inverse[without, without]
        asked, wanted, found = _content(question), operations(words(question)), []
        for at in templates:
            rows = [row for row in self._members[at] if row != without]
            said = [self._words[row] for row in rows]
            error = np.square(expected.clip(0, 1) - self._parts[at]).sum()
            unexplained = asked.difference(self._own[at], *said)
            missing = min(len(each - asked) for each in said)
            met = [self._operations[row] for row in rows]
            contrary = len(wanted.difference(self._features[at], *met)) + all("Not" in each - wanted for each in met)
            alike = meaning[rows].max() - 1, wording[rows].max() - 1
            found.append((*alike, -np.sqrt(error), len(unexplained), missing, np.log(len(rows)), contrary))
        return np.array(found)

    def accounts_for(self, question: str, template: int) -> bool:
        """To an encoder "nurses" is like "pets" and "first" like "last", so each word needs a reason to be there."""
        parts = set(self._features[template])

        def accounted(word: str) -> bool:
            if stem(word) in self._stems[template] or not parts.isdisjoint(operations([word])):
                return True
            if word in self._table_words or word not in self._senses:
                return False
            return self._uses[word] >= _FAMILIAR or self._senses[word] <= parts

        # "How many customers" and "which customers" differ in little else.
        as_solved = any(self._counting[row] == asks_for_count(question) for row in self._members[template])
        fits = as_solved or asks_for_count(question) == ("gives Count" in parts)
        asked, wanted = _content(question), operations(words(question))

        def asks_less(row: int) -> bool:
            """As "how many orders" does than "how many unpaid orders"."""
            dropped = (self._words[row] - asked) & self._qualifiers[template] or self._operations[row] - wanted
            return bool(dropped) and set(map(stem, asked)) <= set(map(stem, self._words[row]))

        return fits and all(map(accounted, asked)) and not any(map(asks_less, self._members[template]))

    def has_others(self, template: int, row: int) -> bool:
        return self._members[template] != [row]

    def _bag(self, question: str) -> np.ndarray:
        grams, bag = set(_grams(question)), np.zeros(len(self._at), dtype=np.float32)
        for gram in grams & self._at.keys():
            bag[self._at[gram]] = self._rarity[gram]
        return bag / (np.sqrt(sum(self._rarity.get(gram, self._rarest) ** 2 for gram in sorted(grams))) or 1)


def _kernel(meaning: np.ndarray, wording: np.ndarray) -> np.ndarray:
    return (np.exp(_SHARPNESS * (meaning - 1)) + wording).astype(np.float32)


def _grams(question: str) -> list[str]:
    said = words(question)
    content = [each for each in said if each not in FILLERS]
    return [*said, *map(" ".join, pairwise(["^", *content, "$"]))]


def _content(question: str) -> set[str]:
    return set(words(question)) - FILLERS - {MASK}


def _vocabulary(template: Template) -> set[str]:
    """The words of the names and texts in its query."""
    texts = [*(each.partition(" ")[2] for each in template.features), *(text for _, text in template.constants)]
    return {word for each in texts for word in name_words(each)}


def _qualifiers(template: Template) -> set[str]:
    """The words of its query that a question cannot do without: not its tables, its outputs or its slots' columns."""
    parts = [each.partition(" ")[::2] for each in template.features]
    implied = [name for kind, name in parts if kind == "gives" or (kind == "table" and len(name_words(name)) == 1)]
    implied += [each.place[1] for each in template.slots if each.place]
    groups = " ".join(name.partition(" ")[2] for kind, name in parts if kind == "Group")
    return _vocabulary(template).difference(name_words(" ".join(implied))).union(name_words(groups))

"""Choosing the next tool, or none, from the tools' descriptions and from the labelled requests that are most alike."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import dspy
import numpy as np

from honed.core.files import digest
from honed.core.knob import Knob
from honed.core.protocols import Weights
from honed.models.embedded.encoders import Encoder, Reranker
from honed.programs.acting.precedents import Precedent, learn, precedent
from honed.programs.acting.signals import Reading
from honed.programs.base import Stage, once
from honed.retrieval.index import Index
from honed.signatures.acting import KNOWLEDGE
from honed.signatures.actions import Call, ToolSpec, Turn

WEIGHED = 6
"""With more tools than this, only those nearest to the request and those that its neighbours used are weighed."""

PRIORS = {
    # signal: its weight for the first call and for a later one, before any row is seen
    "bias": (0.5, -5.0),
    "alike": (1.5, 0.5),
    "relevance": (0.5, 0.3),
    "in_corpus": (2.0, 0.0),
    "name_asked": (1.5, 1.5),
    "request_covered": (1.0, 0.0),
    "numbers_lacking": (-1.0, -1.0),
    "numbers_given": (0.5, 0.5),
    "names_lacking": (0.0, 0.0),
    "values_given": (0.0, 0.5),
    "values_spare": (0.0, 1.0),
    "another": (0.0, 1.0),
    "own_clause": (0.0, 2.0),
    "again": (0.0, -4.0),
    "again_another": (0.0, 1.0),
    "again_times": (0.0, 0.0),
    "again_numbers": (0.0, 2.5),
    "again_enough": (0.0, 2.0),
    "again_names": (0.0, 1.5),
    "again_listed": (0.0, 3.0),
    "again_last": (0.0, 0.0),
    "votes": (2.0, 4.0),
    "votes_for_none": (-4.0, -3.0),
    "nearest": (1.0, 1.0),
    "classified": (6.0, 2.0),
}
_PULL = 2.0
"""How firmly the weights are held to their priors."""


def in_context(request: str, history: Sequence[Turn]) -> str:
    """The request, after the earlier one that it completes if it answers a question."""
    if len(history) >= 2 and history[-1].role == "assistant" and history[-1].content.rstrip().endswith("?"):
        earlier = history[-2]
        if earlier.role == "user" and len(earlier.content.split()) > 2:
            return f"{in_context(earlier.content, history[-6:-2])} {request}"
    return request


class Picker(Stage):
    """A softmax over the tools and "none", on the signals of each tool. Untrained, it goes by descriptions alone."""

    def __init__(self, encoder: Encoder, tools: Sequence[ToolSpec] = (), index: Index | None = None) -> None:
        self.encoder, self.reranker, self.index = encoder, Reranker(), index
        self._tools = tuple(tools)
        """For labelled rows that bring no tools of their own."""
        self.trained = Knob(True, choices=(False,))
        self.weights = Weights()

    def read(self, request: str, tools: Sequence[ToolSpec]) -> Reading:
        return Reading(request, tools, self.encoder, self.reranker, self.index)

    def forward(self, reading: Reading, done: Sequence[Call] = (), spent: Collection[str] = ()) -> dspy.Prediction:
        """The likeliest tool to call after those that are `done`, and its log-odds against calling none.

        A tool that is `spent` has no further call to make.
        """
        names, signals = _table(reading, done, precedent(reading, self.weights))
        if not names:
            return dspy.Prediction(tool=None, odds=-np.inf)
        odds = np.where([name in spent for name in names], -np.inf, signals @ _coefficients(self.weights))
        return dspy.Prediction(tool=names[int(odds.argmax())], odds=float(odds.max()))

    def shortlist(self, request: str, tools: Sequence[ToolSpec], size: int) -> list[ToolSpec]:
        """The tools most likely to be needed at any step, in their given order, which keeps prompts cacheable."""
        if len(tools) <= size:
            return list(tools)
        reading = self.read(request, tools)
        merit = Counter({name: alike + 0.2 * reading.named(name) for name, alike in reading.alike.items()})
        for share, _, sequence, _ in precedent(reading, self.weights).neighbours:
            merit.update({name: share for name in set(sequence) if name in merit})
        best = {name for name, _ in merit.most_common(size)}
        return [each for each in tools if each.name in best]

    def fit(self, examples: Sequence[dspy.Example]) -> None:
        from scipy.optimize import minimize

        rows = [each for each in examples if "expected" in each and "request" in each] if self.trained.value else []
        if not rows:
            self.weights = Weights()
            return
        readings = [self._reading_of(each) for each in rows]
        paths = [[_exemplar(call) for call in each.expected] for each in rows]
        courses = [
            ([call.name for call in path], [*reading.tools] if "tools" in row else None)
            for row, reading, path in zip(rows, readings, paths, strict=True)
        ]
        known, precedents = learn(readings, courses)
        tables, chosen = [], []
        for reading, path, earlier in zip(readings, paths, precedents, strict=True):
            for at in range(len(path) + 1):
                names, signals = _table(reading, path[:at], earlier)
                if at == len(path) or path[at].name in names:
                    tables.append(np.vstack([np.zeros(2 * len(PRIORS)), signals]))
                    chosen.append(0 if at == len(path) else 1 + names.index(path[at].name))
        starts = np.cumsum([0, *map(len, tables)])[:-1]
        table, right, prior = np.vstack(tables), starts + chosen, _coefficients(Weights())

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            scores = table @ weights
            totals = np.logaddexp.reduceat(scores, starts)
            shares = np.exp(scores - np.repeat(totals, list(map(len, tables))))
            off = weights - prior
            slope = shares @ table - table[right].sum(axis=0) + _PULL * off
            return totals.sum() - scores[right].sum() + _PULL * off @ off / 2, slope

        fitted = minimize(loss, prior, jac=True, method="L-BFGS-B").x
        self.weights = Weights(**known, signals=[*PRIORS], worth=fitted.reshape(2, -1))

    def _reading_of(self, example: dspy.Example) -> Reading:
        tools = [ToolSpec.model_validate(each) for each in example.tools] if "tools" in example else self._tools
        request = in_context(example.request, [Turn.model_validate(each) for each in example.get("history") or ()])
        key = "reading", digest([request, example.get("tools") or [each.name for each in tools]])
        return once(key, lambda: self.read(request, tools))


def _table(reading: Reading, done: Sequence[Call], earlier: Precedent) -> tuple[list[str], np.ndarray]:
    """The tools worth weighing, and a row of signals for each."""
    learnt, made = earlier.signals([*reading.tools], done), {call.name for call in done}

    def promise(name: str) -> float:
        always = name in made or name == KNOWLEDGE.name
        return reading.alike[name] + learnt[name]["votes"] + max(learnt[name]["classified"], 0) + always

    names = sorted(reading.tools, key=promise, reverse=True)[:WEIGHED]
    table = np.zeros((len(names), 2, len(PRIORS)))
    for row, name in zip(table, names, strict=True):
        found = learnt[name] | reading.signals(name, done)
        row[int(bool(done))] = [found.get(signal, 0.0) for signal in PRIORS]
    return names, table.reshape(len(names), 2 * len(PRIORS))


def _coefficients(weights: Weights) -> np.ndarray:
    """Read by name, so that a bundle outlives the adding of a signal."""
    if "worth" not in weights:
        return np.array([*PRIORS.values()]).T.ravel()
    stored = dict(zip(weights["signals"].tolist(), weights["worth"].T, strict=True))
    return np.array([stored.get(signal, (0.0, 0.0)) for signal in PRIORS]).T.ravel()


def _exemplar(expected: dict[str, Any]) -> Call:
    """An expected call with the first accepted value of each argument that must be given."""
    accepted = (expected.get("arguments") or {}).items()
    return Call(name=expected["name"], arguments={key: each[0] for key, each in accepted if each and each[0] != ""})

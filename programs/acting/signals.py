"""What speaks for and against calling a tool next, as numbers. None of it needs a language model."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from honed.models.embedded.encoders import Encoder, Reranker
from honed.programs.acting import mentions as said
from honed.programs.search import Search
from honed.retrieval.index import Index
from honed.retrieval.sentences import sentences
from honed.signatures.acting import KNOWLEDGE
from honed.signatures.actions import Call, ToolSpec
from honed.signatures.schemas import kinds, plain

LONGEST_REQUEST = 2000
"""Characters of a request that are read to choose a tool: its start and its end."""
MOST_CLAUSES = 8

_OWNED = 0.35
"""The cosine from which a clause counts as being about a tool."""
_JOINT = re.compile(r"[;,]? (?:and then|and also|as well as|then|and) |; ")


def described(tool: ToolSpec) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\-]+", " ", tool.name)
    return f"{name}: {tool.description[:600]}"


@lru_cache(maxsize=8192)
def _vector(encoder: Encoder, text: str) -> np.ndarray:
    return encoder.encode([text], "document")[0]


class Reading:
    """One request, held against a list of tools."""

    def __init__(
        self, request: str, tools: Sequence[ToolSpec], encoder: Encoder, reranker: Reranker, index: Index | None
    ) -> None:
        half = LONGEST_REQUEST // 2
        self.request = request if len(request) <= LONGEST_REQUEST else f"{request[:half]} {request[-half:]}"
        self.tools = {each.name: each for each in tools}
        self._encoder, self._reranker, self._index = encoder, reranker, index
        self._vectors = {each.name: _vector(encoder, described(each)) for each in tools}
        self._relevance: dict[str, float] = {}
        self.vector = encoder.encode([self.request])[0]
        self.alike = {name: float(vector @ self.vector) for name, vector in self._vectors.items()}

    def named(self, name: str) -> float:
        """The share of the words of the tool's name that the request has."""
        own = said.stems(name)
        return len(own & said.stems(self.request)) / max(len(own), 1)

    def signals(self, name: str, done: Sequence[Call]) -> dict[str, float]:
        tool, request = self.tools[name], self.request
        if name not in self._relevance:
            self._relevance[name] = self._reranker.scores(request, [described(tool)])[0]
        schemas = {key: plain(each) for key, each in tool.properties.items()}
        numeric = [key for key, each in schemas.items() if _holds(each, "integer", "number")]
        needs_numbers = sum(key in tool.required for key in numeric)
        needs_names = sum(_holds(each, "string") and key in tool.required for key, each in schemas.items())
        asked, used = said.stems(request), [call.arguments for call in done]
        numbers, names = len(said.spare_numbers(request, used)), len(said.spare_names(request, used))
        about = said.stems(f"{described(tool)} {' '.join(schemas)} {[s.get('description') for s in schemas.values()]}")
        found = {
            "bias": 1.0,
            "alike": 5 * (self.alike[name] - 0.35),
            "relevance": self._relevance[name] / 5,
            "name_asked": self.named(name),
            "request_covered": len(asked & about) / max(len(asked), 1),
            "numbers_lacking": min(max(needs_numbers - numbers, 0), 2) / 2,
            "numbers_given": float(0 < needs_numbers <= numbers),
            "names_lacking": min(max(needs_names - names, 0), 2) / 2,
            "values_given": float(bool(numbers + names)),
            "values_spare": min(numbers + names, 4) / 4,
            "another": float(said.has_several_parts(request)),
        }
        if name == KNOWLEDGE.name and self._index:
            # Its description says nothing of what the documents cover, so the best passage speaks for it.
            found |= {"alike": 0.0, "relevance": 0.0, "in_corpus": self._in_corpus}
        before = [call.arguments for call in done if call.name == name]
        if done and not before:
            called = np.max(
                [self._clauses @ self._vectors[call.name] for call in done if call.name in self.tools] or 0, 0
            )
            found["own_clause"] = 5 * float(np.max(self._clauses @ self._vectors[name] - called))
        if before:
            took = said.leaves(before[-1])
            found = {"again": 1.0, "again_another": found["another"], "again_times": min(len(before) - 1, 3) / 2} | {
                "again_numbers": min(numbers, 2) / 2 * any(type(each) in (int, float) for each in took),
                "again_enough": float(0 < sum(type(each) in (int, float) for each in took) <= numbers),
                "again_names": min(names, 2) / 2 * any(isinstance(each, str) for each in took),
                "again_listed": float(any(_is_listed(request, each, used) for each in took)),
                "again_last": float(done[-1].name == name),
            }
        return found

    @cached_property
    def _in_corpus(self) -> float:
        hits = Search(self._index, passages=True, plain=True).find(self.request, 1, {}, {}) if self._index else []
        return max(self._reranker.scores(self.request, [hit.text for hit in hits]), default=-10.0) / 5 + 1

    def part_for(self, name: str, done: Sequence[Call]) -> str | None:
        """In a request that asks things of several tools, the stretch that is about this one."""
        if len(self.parts) < 2 or len(self.tools) < 2 or not (done or said.has_several_parts(self.request)):
            return None
        names = [*self.tools]
        alike = self._clauses @ np.stack([self._vectors[each] for each in names]).T
        owners = [names[row.argmax()] if row.max() > _OWNED else None for row in alike]
        if name not in owners or set(owners) <= {name, None}:
            return None
        first = owners.index(name)
        last = max(at for at, owner in enumerate(owners) if owner == name)
        after = next((at for at in range(last, len(owners)) if owners[at] not in (name, None)), None)
        start = self.request.find(self.parts[first]) if any(owners[:first]) else 0
        return self.request[start : None if after is None else self.request.find(self.parts[after], start + 1)]

    @cached_property
    def parts(self) -> list[str]:
        parts = [part for a, b in sentences(self.request) for part in _JOINT.split(self.request[a:b])]
        longest = sorted((part for part in parts if len(part.split()) > 2), key=len)[-MOST_CLAUSES:]
        return [part for part in dict.fromkeys(parts) if part in longest] or [self.request]

    @cached_property
    def _clauses(self) -> np.ndarray:
        return self._encoder.encode(self.parts)


def _holds(schema: dict[str, object], *wanted: str) -> bool:
    return "enum" not in schema and not (kinds(schema) | kinds(schema.get("items"))).isdisjoint(wanted)


def _is_listed(request: str, value: object, used: object) -> bool:
    """Whether the value stands in a list, as in "Oslo and Bergen", beside one that no call has taken."""
    taken = said.stems(" ".join(map(str, said.leaves(used))))
    beside = rf"(?<!\w){re.escape(str(value))}['\"]?(?:,? and|,| or) ['\"$]?([\w.-]+)"
    return any(
        said.stems(other) - taken
        and (other[0].isupper(), other[0].isdigit()) == (str(value)[0].isupper(), str(value)[0].isdigit())
        for other in (re.findall(beside, request) if str(value) else ())
    )

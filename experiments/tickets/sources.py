"""The page that a reply was drawn from, and whether it still says what the reply says."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from honed.data.rows import letters
from honed.data.stand_ins import PLACEHOLDER
from honed.evaluation.coverage import ENTAILED, entailer
from honed.experiments.tickets.particulars import RIVAL, SAME, SMALL, denies, is_foreign, rival
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.entailment import Inference
from honed.programs.evidence import Evidence, best_sentences
from honed.programs.search import Search
from honed.retrieval.index import Index
from honed.retrieval.library import Library
from honed.retrieval.terms import stems
from honed.signatures.values import Hit

PASSAGES = 10
WHOLE_PAGE = 4000
"""A page of up to this many characters is read whole. Of a longer one, the passages that were found."""

_CONTACT = re.compile(r"\[(?:PHONE|EMAIL)_\d+\]")
_QUERY = 600
_NEAR = 3
_BACKED, _RELATED = 0.55, 0.35
"""What a statement needs to rest on a page: the mean of its cosine and its share of words, and its cosine alone."""
_WORTH_READING = 0.35
_LIKELY, _SURELY = 0.5, 0.8
"""Probabilities of a contradiction. The first is enough only for the nearest sentence."""

Standing = Literal["supported", "contradicted", "unsupported"]


@dataclass(frozen=True)
class Finding:
    fact: str
    standing: Standing
    closeness: float
    page: str = ""
    quote: str = ""
    """The page's nearest sentence."""


@dataclass(frozen=True)
class Traced:
    findings: list[Finding]
    page: str = ""
    """The likeliest source."""
    title: str = ""
    lead: float = 0.0
    """How far it is ahead of the next, from 0 to 1."""


class Sources:
    """It searches as a caller with no role, so nothing of a restricted page reaches the sheet."""

    def __init__(self, library: Library) -> None:
        self._search, self._documents = Search(Index(library), passages=True, plain=True), library.documents
        self.encoder = self._search.index.snapshot.encoder
        self._infer = cache(entailer().infer)

    def trace(self, message: str, facts: Sequence[str]) -> Traced:
        claims = [" ".join(PLACEHOLDER.sub(" ", each).split()) for each in facts]
        pages = self._pages(f"{PLACEHOLDER.sub(' ', message)[:_QUERY]} {' '.join(claims)[:_QUERY]}")
        if not pages:
            return Traced([Finding(each, "unsupported", 0.0) for each in facts])
        merit = {page: page.hits[0].score + fmean([*map(page.holds, claims)] or [0]) for page in pages}
        best, *others = sorted(pages, key=lambda page: -merit[page])
        findings = []
        for fact, claim in zip(facts, claims, strict=True):
            found = best.judge(fact, claim, message)
            # A reply may draw on several pages.
            if found.standing == "unsupported":
                likely = (each for each in others if each.holds(claim) > max(best.holds(claim), _BACKED))
                elsewhere = (each.judge(fact, claim, message) for each in likely)
                found = next((each for each in elsewhere if each.standing == "supported"), found)
            findings.append(found)
        return Traced(
            findings, best.id, best.hits[0].title, min(merit[best] - merit[others[0]], 1.0) if others else 1.0
        )

    def _pages(self, query: str) -> list["_Page"]:
        found: dict[str, list[Hit]] = {}
        for hit in self._search.find(query, PASSAGES, {}, {}) if query.strip() else ():
            found.setdefault(hit.doc_id, []).append(hit)
        for doc_id, hits in found.items():
            if len(text := self._documents[doc_id].text) <= WHOLE_PAGE:
                hits[:] = [hits[0].model_copy(update={"text": text, "start": 0, "end": len(text), "header": ""})]
        return [_Page(hits, self.encoder, self._infer) for hits in found.values()]


class _Page:
    def __init__(self, hits: list[Hit], encoder: Encoder, infer: Callable[[str, str], Inference]) -> None:
        self.hits, self.id, self._encoder, self._infer = hits, hits[0].doc_id, encoder, infer
        self._text = "\n\n".join([hits[0].title, *(each.text for each in hits)])
        self._stems = stems(self._text)
        self._words, self._run = set(self._stems), f" {' '.join(self._stems)} "

    def holds(self, claim: str) -> float:
        """The share of its words that the page has, and more if it has them in that order."""
        return _share(claim, self._words) + 0.25 * self._quotes(claim)

    def judge(self, fact: str, claim: str, message: str) -> Finding:
        if not self._sentences:
            return Finding(fact, "unsupported", 0.0)
        texts = [each.text for each in self._sentences]
        titled = [f"{each.source.title}: {each.text}" for each in self._sentences]
        cosines = self._encoder.encode(titled, "document") @ self._encoder.encode([claim])[0]
        scores = (cosines + [_share(claim, set(stems(each))) for each in texts]) / 2
        order = np.argsort(-scores, kind="stable")[:_NEAR].tolist()
        near = [texts[at] for at in order]

        def finding(standing: Standing, closeness: float, at: int = order[0]) -> Finding:
            return Finding(fact, standing, min(max(closeness, 0.0), 1.0), self.id, texts[at])

        if self._quotes(claim) and not claim.endswith((".", "!")):
            return finding("supported", 1.0)
        if (odd := rival(claim, [(texts[at], float(scores[at])) for at in order], message)) is not None:
            return finding("contradicted", float(scores[order[odd]]), order[odd])
        cosine = float(cosines[order].max())
        closeness = (cosine + _share(claim, set(stems(" ".join([self.hits[0].title, *near]))))) / 2
        worded = (closeness >= _BACKED and cosine >= _RELATED) or (self._quotes(claim) and len(stems(claim)) > 3)
        readable = [(at, texts[at]) for at in order[:2] if scores[at] >= _WORTH_READING]
        # Reading is most of the time taken, and a distant second sentence seldom has anything left to settle.
        settled = worded and readable[1:] and scores[order[1]] < SAME and self._read(claim, readable[:1])[0] is None
        against, entailed = (None, False) if settled else self._read(claim, readable)
        if against is not None and scores[against] >= (RIVAL if against == order[0] else SAME):
            return finding("contradicted", float(scores[against]), against)
        # Had any page given that number or address, it would not have been replaced.
        withdrawn = any(each not in message for each in _CONTACT.findall(fact))
        backed = (worded or entailed) and not withdrawn and not is_foreign(claim, f"{self._text}\n\n{message}")
        return finding("supported" if backed else "unsupported", closeness)

    def _read(self, claim: str, near: Sequence[tuple[int, str]]) -> tuple[int | None, bool]:
        """The sentence that the entailment model finds against the claim, or else whether one bears it out."""
        if any(letters(claim) == letters(text) for _, text in near):
            return None, True
        against = None
        for rank, (at, text) in enumerate(near):
            # The model takes any "only" that the page lacks for a contradiction.
            found = self._infer(text, claim.replace(" only ", " "))
            if found.entailment >= ENTAILED:
                return None, True
            denied = denies(claim, text)
            if denied and found.contradiction >= _SURELY:
                return at, False
            if against is None and (denied or found.contradiction >= (_SURELY if rank else _LIKELY)):
                against = at
        return against, False

    def _quotes(self, claim: str) -> bool:
        return bool(words := stems(claim)) and f" {' '.join(words)} " in self._run

    @cached_property
    def _sentences(self) -> list[Evidence]:
        found = best_sentences(self.hits[0].title, self.hits, self._encoder, None)
        return [each for each in found if not each.text.startswith("#")]


def _share(claim: str, words: set[str]) -> float:
    own = set(stems(claim)) - SMALL
    return len(own & words) / max(len(own), 1)

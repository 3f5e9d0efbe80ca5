"""The metric for long replies: the reference's key facts are covered, and none is contradicted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

import dspy
import numpy as np

from honed.data.stand_ins import PLACEHOLDER
from honed.evaluation.courtesies import informative, vector
from honed.evaluation.particulars import clash, lacking, swapped, traded
from honed.evaluation.replies import asked_in, key_facts_in, listed_facts, reply_of, unread, wanted_facts
from honed.evaluation.wording import contains
from honed.models.embedded.entailment import Entailer, Inference
from honed.programs.guards.unsupported import DENIAL
from honed.retrieval.terms import stems

RELATED, SAME_TOPIC, ALIKE = 0.2, 0.5, 0.7
"""Cosines of two sentences. The entailment model calls unrelated ones contradictory, so it is not asked about them."""
ENTAILED, CONTRADICTED = 0.5, 0.7
PARTLY = 0.6
"""The most that a fact earns by being spoken of and not borne out."""
AFTER_CONTRADICTION = 0.2
"""What each contradiction leaves of the score. Not 0, so that the other facts still order two such replies."""
ROOM, SPARE_WORDS = 1.5, 15
"""A reply may be this many times as long as the facts, and this many words more, at no cost."""

_MOST_SENTENCES = 40
_RESTATED = 0.85
_CLAUSE = re.compile(r"; |,? (?:but|whereas|although|though) |, (?:and|so|while|which|or) ")
_BEFORE_A_DENIAL = frozenset(stems("can ca wo do does did"))


@dataclass(frozen=True)
class _Reading:
    fact: str
    credit: float = 0.0
    against: str | None = None
    """The sentence that contradicts it."""


def key_facts(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> dspy.Prediction:
    """The share of the closest reference's facts that the reply bears out, less for contradictions and padding."""
    reply, asked, references = reply_of(example, prediction), asked_in(example), wanted_facts(example)
    if (known := unread(example, reply)) is not None:
        return known
    said = key_facts_in(reply)
    if not references:
        stated = informative(said, asked)
        return dspy.Prediction(score=float(not stated), feedback="A courtesy is all that is wanted." * bool(stated))
    if not listed_facts(example):
        references = [informative(each, asked) or each for each in references]
    if not said:
        return dspy.Prediction(score=0.0, feedback=f"It states nothing. It should say: {' '.join(references[0])}")
    return max((_compared(facts, said, asked) for facts in references), key=lambda each: each.score)


def prepare_scorer() -> None:
    """Download and convert its models now, which is then no part of a search's minutes."""
    vector("")
    entailer()


def _compared(facts: Sequence[str], said: Sequence[str], asked: str) -> dspy.Prediction:
    told, wanted = ([_bare(each) for each in side[:_MOST_SENTENCES]] for side in (said, facts))
    readings = [_read(fact, told, asked, wanted) for fact in wanted]
    # Courtesies neither earn nor cost.
    length = len(" ".join([*informative(said[:_MOST_SENTENCES], asked), *said[_MOST_SENTENCES:]]).split()) or 1
    room = ROOM * len(" ".join(facts).split()) + SPARE_WORDS
    wrong = [each for each in readings if each.against]
    lines = [f'"{each.against}" contradicts "{each.fact}"' for each in wrong]
    lines += [
        f'It {"only touches on" if each.credit else "leaves out"} "{each.fact}"'
        for each in readings
        if each.credit < 1 and not each.against
    ]
    lines += [f"It takes {length} words, where {room:.0f} are enough."] * (length > room)
    score = fmean(each.credit for each in readings) * AFTER_CONTRADICTION ** len(wrong) * min(room / length, 1)
    return dspy.Prediction(score=score, feedback=" ".join(lines))


def _read(fact: str, said: Sequence[str], asked: str, facts: Sequence[str]) -> _Reading:
    cosines = np.array([vector(each) @ vector(fact) for each in said])
    order = sorted(range(len(said)), key=lambda at: (not _quotes(said[at], fact), -cosines[at]))
    nearest, cosine = said[order[0]], float(cosines[order[0]])
    # Saying it both ways is not saying it.
    for other in (said[at] for at in order[1:] if _reverses(said[at], fact, " ".join(facts), asked)):
        return _Reading(fact, against=other)
    if _quotes(nearest, fact):
        return _Reading(fact, 1.0)
    if cosine < RELATED:
        return _Reading(fact)
    complete = not lacking(fact, "\n\n".join([*said, asked]))
    replaced = not complete and clash(fact, nearest, asked)
    if cosine >= SAME_TOPIC and (replaced or swapped(fact, nearest) or traded(fact, nearest, facts, said)):
        return _Reading(fact, against=nearest)
    # The model misreads a sentence of several clauses, and one fact may be told in two sentences.
    clause = max(filter(None, _CLAUSE.split(nearest)), key=lambda each: float(vector(each) @ vector(fact)))
    pair = " ".join(said[at] for at in sorted(order[:2]) if cosines[at] >= RELATED)
    found = _inference(nearest, fact)
    # A sentence that is as good as another of the facts says nothing about this one.
    spoken_for = any(each != fact and vector(each) @ vector(nearest) >= _RESTATED > cosine for each in facts)
    both_ways = ((nearest, fact), (clause, fact), (fact, clause))
    denied = (_inference(*each).contradiction >= CONTRADICTED for each in both_ways)
    if cosine >= SAME_TOPIC and not spoken_for and all(denied):
        return _Reading(fact, against=nearest)
    credit = 0 if spoken_for else PARTLY * min((cosine - RELATED) / (ALIKE - RELATED), 1) * (1 - found.contradiction)
    for premise in dict.fromkeys([nearest, clause, pair]):
        if (credit := max(credit, _inference(premise, fact).entailment / ENTAILED)) >= 1:
            break
    return _Reading(fact, min(credit, 1 if complete else PARTLY))


def _quotes(sentence: str, fact: str) -> bool:
    same_sense = len(DENIAL.findall(sentence)) == len(DENIAL.findall(fact))
    return same_sense and contains(sentence, fact)


def _reverses(sentence: str, fact: str, known: str, asked: str) -> bool:
    """Whether it has the fact's own words, with a number or a denial that the reference does not have.

    With another name or day, it may well be true too.
    """
    affirmed = (DENIAL.sub(" ", text) for text in (fact, sentence))
    ours, theirs = ({word for word in stems(text) if word.isalpha()} - _BEFORE_A_DENIAL for text in affirmed)
    if not ours or ours != theirs or _quotes(known, sentence):
        return False
    return bool(clash(fact, sentence, asked)) or bool(DENIAL.search(fact)) != bool(DENIAL.search(sentence))


def _bare(sentence: str) -> str:
    """No program can know a customer's details from the placeholder that hides them."""
    return " ".join(PLACEHOLDER.sub(" ", sentence).split()) or sentence


@lru_cache(maxsize=16_384)
def _inference(premise: str, claim: str) -> Inference:
    return entailer().infer(premise, claim)


@cache
def entailer() -> Entailer:
    """At one revision, which the thresholds were set for, so that stored scores and grades still hold."""
    return Entailer(revision="b95119ce93d3e065de6214e38cd4a97b0f2f2c6d")

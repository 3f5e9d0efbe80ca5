"""Metrics for how an answer stands to its citations and to its question. None calls a language model."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any

import dspy

from honed.core.protocols import Metric
from honed.data.rows import letters
from honed.data.stand_ins import PLACEHOLDER
from honed.evaluation.particulars import NUMBER
from honed.evaluation.replies import accepted as accepted
from honed.evaluation.replies import are_long, wanted_facts
from honed.evaluation.wording import contains, words
from honed.models.embedded.encoders import Reranker
from honed.programs.guards.unsupported import DENIAL
from honed.retrieval.languages import common_words
from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems
from honed.signatures.values import Citation

SUPPORTED = 0.7
"""The share of a sentence's words that a text has to have, to count as saying it."""

_REWORDED = 0.5
"""The same, for a fact that a person put in their own words."""
_SHORT = 6
"""Words. An answer this short is a span, which has to stand in a text whole."""


def citation_precision(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The share of citations that overlap a gold quote; with none, that are of a gold document, or hold the answer."""
    quotes = [letters(each) for each in example.get("gold_quotes") or ()]

    def right(citation: Citation) -> bool:
        if quotes:
            return any(each in letters(citation.quote) or letters(citation.quote) in each for each in quotes)
        gold = example.get("gold_ids")
        return citation.doc_id in gold if gold else share_held(citation.quote, example) > 0

    return fmean(map(right, prediction.citations)) if prediction.citations else _rightly_silent(example, prediction)


def faithfulness(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The share of the answer's sentences whose words and numbers the citations have, with no denial added or lost."""
    if not prediction.citations or not (said := sentences(prediction.answer)):
        return _rightly_silent(example, prediction)
    quotes = [f"{each.title} {each.heading} {each.quote}" for each in prediction.citations]
    return fmean(_supported(prediction.answer[a:b], quotes, example.get("question", "")) for a, b in said)


def relevance(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    """The cross-encoder's probability that the answer, with what it cites, speaks to the question."""
    if not prediction.answer:
        return _rightly_silent(example, prediction)
    said = " ".join([prediction.answer, *(f"{each.title}: {each.quote}" for each in prediction.get("citations", ()))])
    return 1 / (1 + math.exp(-_reranker().scores(example.question, [said])[0]))


GROUNDING: dict[str, Metric] = {each.__name__: each for each in (citation_precision, faithfulness, relevance)}


def share_held(text: str, labels: Any) -> float:
    """How much of the row's answer a text holds: all or none of a span, and of a long reply, a share of its facts."""
    if not are_long([labels]):
        return float(any(holds(text, each) for each in accepted(labels)))
    # A whole page has half the words of almost any sentence, somewhere.
    spans = sentences(text)
    passages = [text[start:end] for (start, _), (_, end) in zip(spans, [*spans[1:], *spans[-1:]], strict=True)]
    found = [(set(stems(each)), set(NUMBER.findall(each))) for each in passages]

    def has(fact: str) -> bool:
        bare = PLACEHOLDER.sub(" ", fact)
        own, numbers = set(stems(bare)) - _common() or set(stems(bare)), set(NUMBER.findall(bare))
        return any(len(own & there) >= _REWORDED * len(own) > 0 and numbers <= given for there, given in found)

    return max((fmean(map(has, facts)) for facts in wanted_facts(labels)), default=0.0)


def holds(text: str, answer: str) -> bool:
    """A span has to stand in the text. Of a longer answer, most words have to."""
    if len(words(answer)) <= _SHORT:
        return contains(text, answer) or (len(letters(answer)) > 4 and letters(answer) in letters(text))
    return len(set(stems(answer)).intersection(stems(text))) >= SUPPORTED * len(set(stems(answer)))


def _supported(sentence: str, quotes: Sequence[str], question: str) -> bool:
    cited = " ".join(quotes)
    # What only repeats the question claims nothing.
    claimed = set(stems(sentence)) - set(stems(question)) - {"yes"}
    if not set(NUMBER.findall(sentence)) <= set(NUMBER.findall(f"{cited} {question}")):
        return False
    nearest = max(quotes, key=lambda quote: len(set(stems(sentence)).intersection(stems(quote))))
    denies, denied = bool(DENIAL.search(sentence)), bool(DENIAL.search(nearest))
    if denies != denied and len(words(sentence)) > (1 if denies else 3):
        return False
    return len(claimed.intersection(stems(cited))) >= SUPPORTED * len(claimed)


def _rightly_silent(example: dspy.Example, prediction: dspy.Prediction) -> float:
    """Otherwise a compile for one of these metrics would learn never to answer."""
    return float(not prediction.answer and not accepted(example))


@cache
def _reranker() -> Reranker:
    return Reranker()


@cache
def _common() -> frozenset[str]:
    return frozenset(stems(" ".join(common_words()["english"])))

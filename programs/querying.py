"""Turning a question into what is searched for."""

import itertools
from collections.abc import Sequence
from typing import Literal

import dspy

from honed.data.rows import MAX_INPUT_CHARACTERS
from honed.retrieval.terms import terms
from honed.signatures import prompts
from honed.signatures.actions import Turn
from honed.signatures.values import Hit

FollowUps = Literal["join", "rewrite", "ignore"]
Strategy = Literal["plain", "expand", "decompose", "hyde"]

_TURNS, _TURN_CHARACTERS = 4, 400


class Querying(dspy.Module):
    """The predictors that only some of `rag`'s strategies call."""

    def __init__(self) -> None:
        self.rewrite = dspy.Predict(prompts.RewriteFollowUp)
        self.expand = dspy.Predict(prompts.ExpandQuery)
        self.decompose = dspy.Predict(prompts.SplitQuestion)
        self.imagine = dspy.Predict(prompts.ImaginePassage)
        self.judge = dspy.Predict(prompts.JudgeEvidence)
        for each in self.predictors():
            each.spare = True
        # DSPy's optimizers turn no knob, so they would spend calls on prompts that never run.
        self._compiled = True

    def standalone(self, question: str, history: Sequence[Turn], how: FollowUps) -> tuple[str, str]:
        """The question to answer, and the text to search for."""
        turns = [each for each in history if each.role != "system"][-_TURNS:]
        if not turns or how == "ignore":
            return question, question
        if how == "rewrite" and (rewrite := rewritten(self.rewrite, question, turns)):
            return rewrite, rewrite
        earlier = [each.content[:_TURN_CHARACTERS] for each in turns if each.role == "user"]
        return question, joined(question, *earlier[::-1])

    def other_queries(self, query: str, strategy: Strategy) -> list[str]:
        """They are searched for beside the query, so that a poor one cannot lose what that would have found."""
        if strategy == "expand":
            return [joined(query, self.expand(question=query).keywords)]
        if strategy == "hyde":
            return [joined(query, self.imagine(question=query).passage)]
        if strategy == "decompose":
            parts = self.decompose(question=query)
            return [joined(parts.first_question), joined(parts.second_question)]
        return []

    def suffices(self, context: str, question: str) -> bool:
        return bool(self.judge(context=context, question=question).answerable == "yes")


def rewritten(rewriter: dspy.Predict, question: str, turns: Sequence[Turn]) -> str | None:
    """A small model may write another question. A true rewrite only adds to what was asked."""
    said = " ".join(each.content[:_TURN_CHARACTERS] for each in turns[-_TURNS:])
    rewrite = rewriter(conversation=said, question=question).rewrite.strip()
    return rewrite if set(terms(question)) < set(terms(rewrite)) else None


def joined(*texts: str) -> str:
    return " ".join(texts)[:MAX_INPUT_CHARACTERS]


def in_turns(*rankings: Sequence[Hit]) -> list[Hit]:
    """The first of each ranking, then the second of each, with no passage twice."""
    found: dict[tuple[str, int], Hit] = {}
    for hit in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rankings))):
        found.setdefault((hit.doc_id, hit.start), hit)
    return list(found.values())

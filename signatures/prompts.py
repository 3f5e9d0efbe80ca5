"""The signatures that language models are prompted with."""

from typing import Literal

import dspy

UNANSWERABLE = "unanswerable"

WORDINGS = (
    f'Answer the question from the context. If the question is unanswerable, say "{UNANSWERABLE}".',
    "Answer the question. Reply with only the few words from the context that answer it, not a full sentence.",
    "Answer the question in one or two full sentences, using only the context.",
)
"""Other instructions for `AnswerFromEvidence`. The labels decide which suits them."""


class AnswerFromEvidence(dspy.Signature):
    """Answer the question with a short phrase from the context."""

    context: str = dspy.InputField()
    question: str = dspy.InputField()
    answer: str = dspy.OutputField()


class RewriteFollowUp(dspy.Signature):
    """Rewrite the question so that it can be understood without the conversation."""

    conversation: str = dspy.InputField()
    question: str = dspy.InputField()
    rewrite: str = dspy.OutputField()


class ExpandQuery(dspy.Signature):
    """List other words and names that a document answering the question would use."""

    question: str = dspy.InputField()
    keywords: str = dspy.OutputField()


class SplitQuestion(dspy.Signature):
    """Split the question into two simpler questions."""

    question: str = dspy.InputField()
    first_question: str = dspy.OutputField()
    second_question: str = dspy.OutputField()


class ImaginePassage(dspy.Signature):
    """Write a sentence from a document that answers the question."""

    question: str = dspy.InputField()
    passage: str = dspy.OutputField()


class JudgeEvidence(dspy.Signature):
    """Does the context hold the answer to the question?"""

    context: str = dspy.InputField()
    question: str = dspy.InputField()
    answerable: Literal["yes", "no"] = dspy.OutputField()


class SituatePassage(dspy.Signature):
    """Say in one short sentence what the passage is about, naming the subject of its document."""

    document: str = dspy.InputField()
    passage: str = dspy.InputField()
    summary: str = dspy.OutputField()


class AskAboutPassage(dspy.Signature):
    """Write a question that the passage answers."""

    passage: str = dspy.InputField()
    question: str = dspy.OutputField()

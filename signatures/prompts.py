"""The signatures that language models are prompted with."""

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

"""The signatures that language models are prompted with."""

import dspy

UNANSWERABLE = "unanswerable"
MAY_DECLINE = f'If the context does not answer the question, say "{UNANSWERABLE}".'


class AnswerFromEvidence(dspy.Signature):
    """Answer the question with a short phrase from the context."""

    context: str = dspy.InputField()
    question: str = dspy.InputField()
    answer: str = dspy.OutputField()

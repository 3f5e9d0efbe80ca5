"""A module as a user might write it, which no built-in program covers: it makes a follow-up question stand alone."""

import dspy

import honed


class Rewrite(dspy.Signature):
    """Rewrite the question so that it can be understood without the conversation."""

    conversation: str = dspy.InputField()
    question: str = dspy.InputField()
    rewrite: str = dspy.OutputField()


class Rewriter(dspy.Module):
    def __init__(self):
        self.turns = honed.Knob(4, choices=(0, 2, 8))
        self.with_topic = honed.Knob(True, choices=(False,))
        # A rewrite that has lost this much of the question is not trusted, and the question stands.
        self.kept = honed.Threshold(0.2)
        self.rewrite = dspy.Predict(Rewrite)

    def forward(self, topic: str, history: list[dict], question: str):
        turns = [each["content"] for each in history[max(len(history) - self.turns.value, 0) :]]
        conversation = " ".join([f"About {topic}."] * self.with_topic.value + turns)
        rewrite = self.rewrite(conversation=conversation, question=question).rewrite
        asked = set(question.lower().split())
        trusted = self.kept.passes(len(asked & set(rewrite.lower().split())) / len(asked))
        return dspy.Prediction(rewrite=rewrite if trusted else question)


def overlap(example, prediction):
    """Word F1 with the person's rewrite."""
    from honed.evaluation.metrics import f1

    return f1(dspy.Example(answer=example.rewrite), dspy.Prediction(answer=prediction.rewrite))

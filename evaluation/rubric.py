"""The metric that asks a judge."""

import json
from dataclasses import dataclass
from typing import Any

import dspy

from honed.core.errors import HonedError, describe
from honed.evaluation.replies import accepted, asked_in, listed_facts, reply_of, unread
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable
from honed.models.gateway import Gateway
from honed.signatures.grading import WORTH, GradeReply


@dataclass(frozen=True)
class Rubric:
    """1 for right, a half for partly and 0 for wrong, with the judge's reason as feedback."""

    gateway: Gateway
    text: str

    def __call__(self, example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> dspy.Prediction:
        reply = reply_of(example, prediction)
        if (known := unread(example, reply)) is not None:
            return known
        facts, replies = listed_facts(example), accepted(example)
        reference = {"key facts": facts} if facts else {"any one of": replies} if replies[1:] else replies[0]
        # As JSON, a text has no line of its own on which to pose as another field, or as the verdict.
        texts = {"message": asked_in(example), "reference": reference, "reply": reply}
        quoted = {name: json.dumps(text, ensure_ascii=False) for name, text in texts.items()}
        try:
            said = self.gateway.ask_judge(
                GradeReply.with_instructions(f"{GradeReply.instructions}\n{self.text}"), quoted
            )
        except (ModelBusy, ModelUnavailable):
            raise
        except (ModelError, dspy.AdapterParseError) as error:
            # Otherwise it would be put down to the program's own model.
            raise HonedError(f"The judge gave no grade. {describe(error)}") from None
        return dspy.Prediction(score=WORTH[said["grade"]], feedback=said["reason"])

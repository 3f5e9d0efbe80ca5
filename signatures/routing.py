"""The signature that a router prompts a language model with."""

from functools import lru_cache
from typing import Any, Literal

import dspy

NONE = "none of these"

WORDINGS = (
    "Which intent's examples ask for the same thing as the message?",
    "Classify the message. The likeliest intent is listed first: choose another only if it plainly fits better.",
)


class ChooseIntent(dspy.Signature):
    """Choose the intent that the message has."""

    intents: str = dspy.InputField()
    message: str = dspy.InputField()
    intent: str = dspy.OutputField()


@lru_cache(maxsize=256)
def among(signature: Any, options: tuple[str, ...]) -> Any:
    """The signature with only these intents allowed, which engines then enforce while decoding."""
    return signature.with_updated_fields("intent", type_=Literal[options])

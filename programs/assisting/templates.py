"""Approved replies, with blanks for the conversation's slots: `Order {order} is on its way, {name|friend}.`"""

import re

import dspy

from honed.memory.slots import Slots, key

ASKS = "Can you give me your"
_BLANK = re.compile(r"\{(?P<name>[^\W\d][\w ]{0,40})(?:\|(?P<otherwise>[^{}]{0,200}))?\}")


def filled(template: str, known: Slots) -> dspy.Prediction:
    """The reply, or else a question for the first value that it lacks."""
    values = {key(name): value for name, value in known.items()}
    for blank in _BLANK.finditer(template):
        if key(blank["name"]) not in values and blank["otherwise"] is None:
            return dspy.Prediction(answer=f"{ASKS} {blank['name'].replace('_', ' ')}?")
    return dspy.Prediction(answer=_BLANK.sub(lambda each: values.get(key(each["name"]), each["otherwise"]), template))

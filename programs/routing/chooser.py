"""The third stage: a language model chooses among the classifier's likeliest labels."""

from collections.abc import Mapping, Sequence

import dspy

from honed.core.knob import Knob, Threshold
from honed.core.progress import log
from honed.core.run import current_run
from honed.data.shapes import OUT_OF_SCOPE
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable
from honed.programs.base import Stage
from honed.programs.routing.intents import Intent
from honed.signatures.routing import NONE, WORDINGS, ChooseIntent, among

READ = 2000
"""The characters of a message that the model is shown."""


class Chooser(Stage):
    """Its threshold starts where nothing falls below it, so no model is asked until a compile shows that it helps."""

    last_resort = True

    def __init__(self, intents: Mapping[str, Intent]) -> None:
        self.ask_below = Threshold(0.0)
        self.labels = Knob(3, choices=(2, 5))
        self.examples = Knob(3, choices=(6, 1))
        self.may_decline = Knob(True, choices=(False,))
        self.descriptions = {label.casefold(): each.description for label, each in intents.items()}
        self.choose = dspy.Predict(ChooseIntent)
        self.choose.wordings = WORDINGS
        self.choose.spare = True

    def forward(self, text: str, examples: Mapping[str, Sequence[str]]) -> dspy.Prediction:
        """One of the labels that have `examples`, or `oos`. The `label` is None if the model fails."""
        options = (*examples, *[NONE] * self.may_decline.value)
        lines = [self._line(label, shown) for label, shown in examples.items()] + [f"- {NONE}"] * (NONE in options)
        try:
            said = self.choose(
                intents="\n" + "\n".join(lines), message=text[:READ], signature=among(self.choose.signature, options)
            ).intent
        except (ModelError, dspy.AdapterParseError) as error:
            # A score that the classifier earned alone would not be the cascade's.
            if isinstance(error, ModelUnavailable | ModelBusy) and current_run().mode == "compile":
                raise
            log.warning("The router's language model failed, so the classifier decides: %s", str(error)[:200])
            return dspy.Prediction(label=None)
        return dspy.Prediction(label=said if said in examples else OUT_OF_SCOPE)

    def _line(self, label: str, examples: Sequence[str]) -> str:
        told = [self.descriptions.get(label.casefold(), ""), *(f'"{each}"' for each in examples)]
        return f"- {label}: {' '.join(filter(None, told))}".removesuffix(": ")

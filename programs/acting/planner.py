"""What to call next. A capable model decides for itself; a small one is guided."""

from collections.abc import Collection, Mapping, Sequence

import dspy

from honed.core.knob import Knob, Threshold
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.filler import Filler
from honed.programs.acting.picker import Picker
from honed.programs.acting.signals import Reading
from honed.retrieval.index import Index
from honed.retrieval.sentences import sentences
from honed.signatures.actions import Call, ToolSpec


def is_embedded(predictor: dspy.Predict) -> bool:
    gateway = dspy.settings.get("honed_gateway")
    return bool(gateway and gateway.models[gateway.binding_of(predictor).model].entry.embedded)


class Planner(dspy.Module):
    def __init__(self, encoder: Encoder, tools: Sequence[ToolSpec] = (), index: Index | None = None) -> None:
        self.strategy = Knob("auto", choices=("guided", "free"))
        self.reluctance = Threshold(0.0)
        self.shortlist = Knob(8, choices=(16, 4, 32))
        self.descriptions = Knob("full", choices=("brief",))
        self.picker = Picker(encoder, tools, index)
        self.filler = Filler()

    def guides(self, predictor: dspy.Predict) -> bool:
        """Whether tools are chosen for the predictor's model. Left to `auto`, they are for an embedded one."""
        if self.strategy.value != "auto":
            return self.strategy.value == "guided"
        return is_embedded(predictor)

    def pick(
        self, reading: Reading, done: Sequence[Call], spent: Collection[str] = ()
    ) -> tuple[ToolSpec, float] | None:
        """The next tool, with the log-odds that it is needed."""
        choice = self.picker(reading=reading, done=done, spent=spent)
        needed = choice.tool is not None and (choice.odds > 0 if done else self.reluctance.passes(choice.odds))
        return (reading.tools[choice.tool], choice.odds) if needed else None

    def offered(
        self,
        request: str,
        tools: Sequence[ToolSpec],
        reworded: Mapping[str, str] | None = None,
        also: Sequence[str] = (),
    ) -> list[ToolSpec]:
        """The tools that a model is shown: a shortlist, and those named in `also`."""
        chosen = {each.name for each in self.picker.shortlist(request, tools, self.shortlist.value)}
        return [self.worded(each, reworded or {}) for each in tools if each.name in chosen or each.name in also]

    def worded(self, tool: ToolSpec, reworded: Mapping[str, str]) -> ToolSpec:
        text = reworded.get(tool.name, tool.description)
        if self.descriptions.value == "brief":
            text = "".join(text[start:end] for start, end in sentences(text)[:1])
        return tool.model_copy(update={"description": text})

"""The program that turns a request into tool calls, and runs none of them."""

from collections.abc import Sequence
from contextlib import suppress

import dspy

from honed.core.errors import InputError
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.picker import in_context
from honed.programs.acting.planner import Planner
from honed.programs.base import Stage, checked, checked_list
from honed.signatures.acting import CALL_WORDINGS, ChooseCalls
from honed.signatures.actions import Call, ToolSpec, Turn
from honed.signatures.programs import ProposeCalls
from honed.tools.errors import InvalidArguments
from honed.tools.schemas import checked_arguments, checked_schema

MOST_GUIDED_CALLS = 8


class ToolCall(Stage):
    """Every call that it returns is valid against its tool's schema. If no tool fits, it returns none."""

    signature = ProposeCalls

    def __init__(self, encoder: Encoder | None = None) -> None:
        self.planner = Planner(encoder or Encoder())
        self.choose = dspy.Predict(ChooseCalls)
        self.choose.spare = True
        self.choose.wordings = CALL_WORDINGS

    def forward(self, request: str, tools: list[ToolSpec], history: list[Turn] | None = None) -> dspy.Prediction:
        request, history = checked("request", request), checked_list("history", history or [], Turn)
        specs = {
            each.name: each.model_copy(update={"parameters": checked_schema(each.name, each.parameters)})
            for each in checked_list("tools", tools, ToolSpec)
        }
        if len(specs) < len(tools):
            raise InputError('Two of the "tools" have the same name.')
        if not specs or not request.strip():
            return dspy.Prediction(calls=[])
        plan = self._guided if self.planner.guides(self.choose) else self._free
        return dspy.Prediction(calls=plan(request, history, specs))

    def _guided(self, request: str, history: list[Turn], tools: dict[str, ToolSpec]) -> list[Call]:
        request, calls, spent = in_context(request, history), list[Call](), set[str]()
        reading = self.planner.picker.read(request, [*tools.values()])
        context = "\n".join(turn.content for turn in history[-4:] if turn.content not in request)
        while len(calls) < MOST_GUIDED_CALLS and (picked := self.planner.pick(reading, calls, spent)):
            tool = self.planner.worded(picked[0], {})
            filled = self.planner.filler(
                tool=tool, request=request, context=context, earlier=calls, part=reading.part_for(tool.name, calls)
            )
            valid, _ = _sorted_out([filled.call], tools)
            if valid and valid[0] not in calls:
                calls += valid
            elif calls:
                spent.add(tool.name)
            else:
                break
        return calls

    def _free(self, request: str, history: list[Turn], tools: dict[str, ToolSpec]) -> list[Call]:
        offered = self.planner.offered(in_context(request, history), [*tools.values()])
        given = {"request": request, "history": history, "tools": offered}
        calls, problems = _sorted_out(self.choose(**given).calls, tools)
        if problems:
            correction = f"{' '.join(problems)} Give all the calls again, mended."
            with suppress(dspy.AdapterParseError):
                calls, _ = _sorted_out(self.choose(**given, correction=correction).calls, tools)
        return calls


def _sorted_out(calls: Sequence[Call], tools: dict[str, ToolSpec]) -> tuple[list[Call], list[str]]:
    """The valid calls, and what is wrong with the others."""
    valid, problems = [], []
    for call in calls:
        try:
            if call.name not in tools:
                raise InvalidArguments("There is no such tool.")
            valid.append(Call(name=call.name, arguments=checked_arguments(tools[call.name], call.arguments)))
        except InvalidArguments as problem:
            problems.append(f"The call {str(call)[:500]} is invalid. {problem}")
    return valid, problems

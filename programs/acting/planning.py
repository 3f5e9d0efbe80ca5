"""Asking a model for a plan, and making calls of the steps that it left in plain words."""

import json
from collections.abc import Callable, Sequence

import dspy
from pydantic import ValidationError

from honed.core.run import current_run
from honed.core.validation import explain
from honed.signatures.actions import Step, ToolSpec
from honed.signatures.plans import Do, Draft, Each, Node, Plan, Together, When, WritePlan
from honed.tools.references import Stuck, returns
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

MOST_EXPANSIONS = 8

Expand = Callable[[Do, bool], Do]
"""It is also told whether the step has to wait for results before its arguments can be filled in."""


class Drafter(dspy.Module):
    def __init__(self) -> None:
        self.write = dspy.Predict(WritePlan)
        self.write.own_format = self.write.spare = True

    def draft(self, run: Transcript, tools: Sequence[ToolSpec], toolbox: Toolbox, notes: Sequence[str]) -> Draft:
        """`notes` say what went wrong so far. Raises `Stuck` if the reply is not a plan."""
        listed = (each.model_dump() | {"returns": returns(toolbox.tools[each.name])} for each in tools)
        if run.calls:
            notes = [
                f"These calls were made already. No write among them is made again.\n{told(run.calls)}",
                *notes,
                'Plan only what is left, with new ids and no "$from" to those calls. With no steps, the plan is given '
                'up, unless you say {"done": true}.',
            ]
        if any(toolbox.tools[each.name].policy.roles for each in tools):
            # As a demo, this prompt would show the tool to callers who lack the role.
            current_run().private("plan")
        text = self.write(
            tools="\n".join(json.dumps(each, ensure_ascii=False) for each in listed),
            history="\n".join(f"{turn.role}: {turn.content}" for turn in run.history) or None,
            request=run.request,
            correction="\n".join(notes) or None,
            # Not every provider can enforce a schema that recurs, so the reply is plain text, and is checked here.
            config={"response_format": None},
        ).plan
        try:
            return Draft.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
        except ValidationError as error:
            raise Stuck(f"It is not a plan in JSON: {explain(error)[:300]}") from None


def expanded(plan: Plan, expand: Expand) -> Plan:
    """With a tool for each step in plain words. Past `MOST_EXPANSIONS`, they are left as they are."""
    left = MOST_EXPANSIONS

    def visit(nodes: Sequence[Node], looping: bool) -> list[Node]:
        return [one(each, looping) for each in nodes]

    def one(node: Node, looping: bool) -> Node:
        nonlocal left
        if isinstance(node, Do):
            waits = looping or bool(node.uses)
            if not node.in_words or (node.tool and waits) or (left := left - 1) < 0:
                return node
            return expand(node, waits)
        lists = {When: ("then", "otherwise"), Each: ("do",), Together: ("parallel",), Plan: ("steps",)}[type(node)]
        inside = looping or isinstance(node, Each)
        return node.model_copy(update={name: visit(getattr(node, name), inside) for name in lists})

    return Plan(steps=visit(plan.steps, False))


def told(steps: Sequence[Step]) -> str:
    """Each result is quoted, so that none can pose as another line."""
    return "\n".join(
        f"{step.action} -> {seen.status}: {json.dumps(seen.text, ensure_ascii=False)}"
        for step in steps
        if (seen := step.observation)
    )

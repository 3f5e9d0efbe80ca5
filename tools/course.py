"""Where a plan stands. It is worked out afresh from the run's steps, so there is no other state to keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from honed.signatures.actions import Call, Step
from honed.signatures.plans import Do, Each, Node, Together, When
from honed.tools.calling import CUT, UNSHOWN
from honed.tools.endings import UNFINISHED
from honed.tools.references import Stuck, is_met, resolved, value_of
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript


@dataclass(frozen=True)
class Due:
    """A step that can be taken now."""

    place: str
    """Its id, and its turn in each loop around it."""
    node: Do
    call: Call
    items: dict[str, Any]
    """Of the loops around it."""


class Course:
    def __init__(self, run: Transcript, toolbox: Toolbox) -> None:
        self._run, self._toolbox, planned = run, toolbox, run.planned
        self.due: list[Due] = []
        self.failure: str | None = None
        self.finished = True
        if planned:
            self._edits = planned.edits
            self._taken = {s.place: at for at, s in enumerate(run.steps) if at >= planned.start and s.effect != "plan"}
            try:
                self.finished = self._sequence(planned.plan.steps, {}, "", {})
            except Stuck as stuck:
                self.due, self.failure, self.finished = [], str(stuck), False

    def _sequence(self, nodes: Sequence[Node], results: dict[str, Any], turn: str, items: dict[str, Any]) -> bool:
        """Whether they have all been done. Their results are added to `results`."""
        return all(self._node(each, results, turn, items) for each in nodes)

    def _node(self, node: Node, results: dict[str, Any], turn: str, items: dict[str, Any]) -> bool:
        if isinstance(node, Do):
            return self._call(node, results, turn, items)
        if isinstance(node, When):
            return self._sequence(
                node.then if is_met(node.condition, results) else node.otherwise, results, turn, items
            )
        if isinstance(node, Together):
            return all([self._node(each, results, turn, items) for each in node.parallel])  # noqa: C419 - every side
        if isinstance(node, Each):
            over = resolved(node.for_each, results)
            if not isinstance(over, list) or len(over) > node.max:
                raise Stuck(f'"{node.id}" has to go over a list of at most {node.max}, and was given something else.')
            return all(
                self._sequence(node.do, results | {node.id: each}, f"{turn}[{at}]", items | {node.id: each})
                for at, each in enumerate(over)
            )
        return self._sequence(node.steps, results, turn, items)

    def _call(self, node: Do, results: dict[str, Any], turn: str, items: dict[str, Any]) -> bool:
        if (at := self._taken.get(node.id + turn)) is None:
            arguments = {name: resolved(each, results) for name, each in node.arguments.items()}
            call = Call(name=node.tool, arguments=arguments | self._edits.get(node.id, {}))
            self.due.append(Due(node.id + turn, node, call, items))
            return False
        steps = self._run.steps
        if (seen := steps[at].observation) is None:
            return False
        # A write that was skipped because it had been done stands on that earlier result.
        same = (each for each in range(at) if seen.status == "skipped" and _did(steps[each], steps[at]))
        if (done := at if seen.succeeded else next(same, None)) is None:
            raise Stuck(f'Step "{node.id}" was not done.')
        if seen.text.startswith(UNFINISHED):
            raise Stuck(f'Step "{node.id}" was begun, and not finished.')
        results |= result_of(self._run, done, self._toolbox, node.id)
        return True


def result_of(run: Transcript, at: int, toolbox: Toolbox, name: str) -> dict[str, Any]:
    """The step's result under this name, or nothing if its text was cut or only says that the write was done."""
    step = run.steps[at]
    text = step.observation.text.removeprefix(run.edit_note(at)) if step.observation else ""
    unseen = at in run.resolved or text.startswith(UNSHOWN) or text.endswith(CUT)
    return {} if unseen else {name: value_of(text, toolbox.tools.get(step.action.name))}


def _did(earlier: Step, step: Step) -> bool:
    return earlier.succeeded and earlier.effect == "write" and earlier.action == step.action

"""Giving a plan up: the calls that undo its writes, the latest first."""

from contextlib import suppress
from typing import Any

from honed.core.errors import InputError, suggest
from honed.signatures.actions import Call, Reason, Step
from honed.tools.course import Course, result_of
from honed.tools.endings import finish, skip_open
from honed.tools.references import Stuck, looked_up
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript

RESULT = "result"


def check_undos(toolbox: Toolbox) -> None:
    writes = {name: tool for name, tool in toolbox.tools.items() if tool.writes}
    for name, tool in writes.items():
        if not tool.policy.undo:
            continue
        undo, sources = tool.policy.undo
        if undo not in writes:
            raise InputError(f'The tool "{name}": its undo, "{undo}", is not among the writes. {suggest(undo, writes)}')
        for parameter, path in sources.items():
            if parameter not in writes[undo].spec.properties:
                raise InputError(f'The tool "{name}": its undo, "{undo}", has no argument "{parameter}".')
            if path.partition(".")[0] not in (RESULT, *tool.spec.properties):
                raise InputError(f'The tool "{name}": its undo reads "{path}". Name an argument, or result.FIELD.')


def stop(run: Transcript, toolbox: Toolbox, reason: Reason, **detail: Any) -> None:
    """End the run, or, if that would leave a plan half done, abandon the plan first."""
    if run.written and not Course(run, toolbox).finished:
        skip_open(run)
        run.add("abandoned", reason=reason, **detail)
    else:
        finish(run, reason, **detail)


def next_undo(run: Transcript, toolbox: Toolbox) -> Step | None:
    """Each write has one try. The executor checks the call, so one that lacks an argument ends as invalid."""
    tried = {step.undoes for step in run.steps}
    for at in reversed(run.written):
        write = run.steps[at].action
        if at in tried or not ((tool := toolbox.tools.get(write.name)) and tool.policy.undo):
            continue
        (name, sources), arguments = tool.policy.undo, dict[str, Any]()
        if not (undo := toolbox.tools.get(name)):
            continue
        defaults = {key: each.get("default") for key, each in tool.spec.properties.items() if isinstance(each, dict)}
        known = {key: value for key, value in defaults.items() if value is not None}
        known |= write.arguments | result_of(run, at, toolbox, RESULT)
        if not sources:
            sources = {each: f"{RESULT}.{each}" for each in undo.spec.required}
            sources |= {each: each for each in undo.spec.properties if each in (*known, RESULT)}
        for parameter, path in sources.items():
            with suppress(Stuck):
                arguments[parameter] = looked_up(path, known)
        # On its default, an undo might take back something else, or everything.
        lacking = sources.keys() - {*arguments, *undo.spec.required}
        if any(sources[each].partition(".")[0] == RESULT for each in lacking):
            continue
        thought = f"The plan was abandoned. This undoes {write}."
        return Step(turn=run.next_turn, thought=thought, action=Call(name=name, arguments=arguments), undoes=at)
    return None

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
        known = write.arguments | {RESULT: result_of(run, at, toolbox)}
        if not sources and (undo := toolbox.tools.get(name)):
            sources = {each: f"{RESULT}.{each}" for each in undo.spec.required}
            sources |= {each: each for each in undo.spec.properties if each in known}
        for parameter, path in sources.items():
            with suppress(Stuck):
                arguments[parameter] = looked_up(path, known)
        thought = f"The plan was abandoned. This undoes {write}."
        return Step(turn=run.next_turn, thought=thought, action=Call(name=name, arguments=arguments), undoes=at)
    return None

"""What a user may see of an agent's run outside the turn that started it."""

from collections.abc import Sequence

import dspy

from honed.core.run import Event
from honed.programs.assisting.confirming import runs_of
from honed.programs.assisting.releasing import Release
from honed.programs.assisting.thread import Thread
from honed.programs.guards.screen import Guards
from honed.signatures.actions import Approval, Step
from honed.tools.endings import done, failures

DRAFTED = "Thank you. A person will reply to you here."


def shown_outcome(
    program: dspy.Module, guards: Guards, thread: Thread, outcome: dspy.Prediction, *, drafts: bool
) -> dspy.Prediction:
    """It also joins the thread's conversation."""
    runs = runs_of([outcome.run_id])
    asked = "\n".join(text for run in runs for text in (*(each.content for each in run.history), run.request))
    release = Release(guards, program, _tool_events(outcome.steps), lambda: thread.said(asked), early=False)
    # A run that never paused is held to its evidence, as it was in its turn.
    grounded = outcome.reason == "answered" and not any(run.has_paused for run in runs)
    if drafts:
        steps = [each.model_copy(update={"thought": ""}) for each in outcome.steps]
        answer = outcome.answer if outcome.approvals else "\n".join([*done(steps), *failures(steps)]) or DRAFTED
        outcome, grounded = outcome.copy(answer=answer, steps=steps), False
    thread.told(shown := release.guarded(outcome, grounded=grounded))
    shown = release.cleared(shown)
    return shown.copy(approvals=[unreasoned(each) for each in shown.approvals]) if drafts else shown


def shown_approval(program: dspy.Module, guards: Guards, waiting: Approval) -> Approval:
    heard = _tool_events(waiting.evidence)
    return Release(guards, program, heard, lambda: waiting.request, early=False).approval(waiting)


def unreasoned(waiting: Approval) -> Approval:
    """With none of the model's words."""
    return waiting.model_copy(update={"why": waiting.why * (waiting.state == "unknown"), "evidence": [], "hops": []})


def _tool_events(steps: Sequence[Step]) -> list[Event]:
    """A recorded run's results, as the guards would have heard them."""
    seen = (each for each in steps if each.observation)
    return [Event("tool", each.action.name, 0.0, 0.0, each.action.arguments, each.observation) for each in seen]

"""Writes that wait, as a conversation meets them: the user's yes or no, and news of what others decided."""

import re
from collections.abc import Sequence

import dspy

from honed.core.errors import HonedError, InputError
from honed.programs.agent import Agent
from honed.tools.policy import CALLER

_POLITE = r"(?:\W+(?:please|thanks|thank you|do it|go ahead|confirm(?:ed)?))*\W*"
_YES = re.compile(rf"\W*(?:y|yes|yep|yeah|sure|ok|okay|confirm(?:ed)?|i confirm|go ahead|do it|please do){_POLITE}")
_NO = re.compile(r"\W*(?:n|no|nope|cancel|stop|don't|do not|never ?mind)(?:\W+(?:thanks|thank you|don't|it|that))*\W*")


def confirming(outputs: dspy.Prediction) -> tuple[str, ...]:
    """The approvals that this answer asks its user to confirm."""
    return tuple(
        each.id for each in outputs.get("approvals") or () if (each.approver, each.state) == (CALLER, "pending")
    )


def decided(agent: Agent, text: str, approvals: Sequence[str]) -> dspy.Prediction | None:
    """Carry out a plain yes or no to the last answer. Any other message decides nothing."""
    said = text.casefold().replace("’", "'")
    if not approvals or len(said) > 60 or "?" in said or not (_YES.fullmatch(said) or _NO.fullmatch(said)):
        return None
    try:
        outcomes = [agent.approve(each) if _YES.fullmatch(said) else agent.reject(each) for each in approvals]
    except HonedError as error:
        return dspy.Prediction(answer=f"That could not be done: {error}")
    return outcomes[-1]


def news(runs: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The answers of the paused runs that have ended since, and what each of the others waits for."""
    if not runs:
        return [], {}
    from honed.tools.approvals import transcript_of

    ended, waiting = [], {}
    for run_id in runs:
        try:
            run = transcript_of(run_id)
        except InputError:
            continue
        if run.ending:
            ended.append(run.ending[1])
        else:
            waiting[run_id] = ", ".join(str(run.steps[at].action) for at in run.open)
    return ended, waiting

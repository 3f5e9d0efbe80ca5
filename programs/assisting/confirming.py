"""Writes that wait, as a conversation meets them: the user's yes or no, and news of what others decided."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

import dspy

from honed.core.errors import HonedError, InputError
from honed.core.progress import log
from honed.core.run import current_run
from honed.memory.slots import values_in
from honed.memory.words import content
from honed.signatures.actions import Approval, Turn
from honed.tools.endings import done, finish, outcome
from honed.tools.policy import CALLER
from honed.tools.transcript import Transcript

Approve = Callable[[str], dspy.Prediction]

_YES = re.compile(
    r"\W*(?:y|yes|yep|yup|yeah|sure|ok|okay|correct|approved?|(?:i )?confirm(?:ed)?|go ahead|do it|please do|proceed|"
    r"that's (?:right|correct))\b"
)
_NO = re.compile(r"\W*(?:n|no|nope|nah|stop|don't|do not|never ?mind|reject|abort|(?:keep|leave) it)\b")
_AGREEING = frozenset(content("yep yup yeah sure correct right fine good great confirm approve go ahead proceed want"))
_DOUBT = re.compile(r"\b(?:no|not|never|but|wait|if|unless|only|instead|first|later|after|before)\b|n't|\?")


def confirming(approvals: Sequence[Approval]) -> list[Approval]:
    """Those that the user who asked has to confirm."""
    return [each for each in approvals if (each.approver, each.state) == (CALLER, "pending")]


def verdict(text: str, asked: Sequence[Approval]) -> Literal["yes", "no", "unclear"] | None:
    """A yes may repeat the call, and may add nothing to it. None is a message about something else."""
    said = text.casefold().replace("’", "'")
    own = set(content(" ".join(f"{each.name.replace('_', ' ')} {each.arguments}" for each in asked)))
    if _NO.match(said):
        return "no"
    repeats = len(said) < 100 and set(content(said)) <= own | _AGREEING
    if _YES.match(said):
        return "yes" if repeats and not _DOUBT.search(said) else "unclear" if repeats else None
    # "Cancel" may mean the question, or what the question is about.
    if re.fullmatch(r"\W*cancel(?: it| that)?\W*", said):
        return "unclear" if "cancel" in own else "no"
    return None


def asks_for_more(text: str) -> bool:
    """Whether a no goes on to another request."""
    return bool(values_in(text)) or "?" in text or len(content(text)) > 3


def approved(approve: Approve, asked: Sequence[Approval]) -> dspy.Prediction:
    from honed.tools.approvals import ApprovalError

    try:
        return [approve(each.id) for each in asked][-1]
    except ApprovalError as error:
        return dspy.Prediction(answer=f"That could not be done: {error}")
    except HonedError as error:
        # It may name a folder or a host.
        log.warning("A confirmed write could not be carried through: %s", error)
        return dspy.Prediction(answer="That could not be done, because of a fault on my side. Please try again later.")


def withdrawn(asked: Sequence[Approval], abandon: Approve | None = None) -> dspy.Prediction:
    """End their runs, with no model to talk the user round. `abandon` rejects a plan's write, and undoes the plan."""
    last = dspy.Prediction(answer="That was no longer waiting.")
    for each in asked:
        from honed.tools.approvals import deciding, reject

        # The id of an approval that was passed up names each run on its way.
        if abandon and any(run.planned for run in runs_of(each.id.split("-")[::2])):
            with suppress(HonedError):
                last = abandon(each.id)
                continue
        with suppress(HonedError), deciding(each.id) as (run, at):
            reject(run, at, "")
            if not run.paused:
                finish(run, "answered", "\n".join(done(run.steps)))
            last = outcome(run)
    return last


def runs_of(ids: Sequence[str]) -> list[Transcript]:
    """Without any that has been deleted."""
    if not ids:
        return []
    from honed.tools.approvals import transcript_of

    found = []
    for run_id in ids:
        with suppress(InputError):
            found.append(transcript_of(run_id))
    return found


def shown_in(turns: Sequence[Turn], assistant: str) -> list[Approval]:
    """For a conversation that an app keeps: the user's latest waiting writes, if its last turn asked about them."""
    caller, answer = current_run().caller, turns[-1].content if turns else ""
    if "Please confirm: " not in answer:
        return []
    from honed.tools.journal import Journal

    waiting = {"waiting": True, "user_name": caller.user, "agent": assistant}
    for run in runs_of([*Journal.current().runs(waiting, 20)] if Journal.exists() else []):
        own = run.caller.tenant == caller.tenant if caller.user else run.caller == caller and _grew_from(run, turns)
        if own and outcome(run).answer in answer:
            return confirming(run.approvals())
    return []


def _grew_from(run: Transcript, turns: Sequence[Turn]) -> bool:
    """Callers with no user look alike, so one may go on only with a run that was told nothing beyond their turns."""
    told = [run.request, *(each.content for each in run.history if each.role == "user")]
    return set(content(" ".join(told))) <= set(content(" ".join(each.content for each in turns)))

"""How a run ends or pauses, and what the user is told. What was and was not done comes from the record, not a model."""

from collections.abc import Sequence

import dspy

from honed.core.words import one_line
from honed.signatures.actions import Call, Observation, Reason, Status, Step
from honed.signatures.plans import WHOLE_PLAN
from honed.tools.policy import CALLER
from honed.tools.rehearsal import RECEIPT
from honed.tools.transcript import Transcript

_LEADS: dict[Reason, str] = {
    "approval_expired": "I stopped, because an approval did not come in time. Ask again if you still need this.",
    "max_steps": "I could not finish within my limit of steps. Try asking for one thing at a time.",
    "max_calls": "I could not finish within my limit of tool calls. Try asking for one thing at a time.",
    "max_tokens": "I could not finish within my limit of tokens. Try a shorter or narrower request.",
    "max_usd": "I could not finish within my spending limit. Try a shorter or narrower request.",
    "max_seconds": "I ran out of time before I could finish. Please try again.",
    "loop": "I stopped, because I was repeating the same step. Try saying it another way, or with more detail.",
    "max_hops": "I could not finish within my limit of hand-offs. Try asking for one thing at a time.",
    "cycle": "I stopped, because my team was passing the request round in a circle. Try saying it another way.",
    "beyond_rung": "I could not finish, as this takes more steps than I am set up for. Ask for one thing at a time.",
    "invalid_call": "I could not work out a valid way to do this. Try giving the details another way.",
    "invalid_plan": "I could not make a plan that passes the checks.",
    "abandoned": "I could not carry out the whole plan, so I gave it up.",
    "unverified": "I could not confirm that what you asked for was done.",
    "model_error": "I could not finish, because the language model failed. Please try again later.",
    "switched_off": "This assistant is switched off for now.",
    "interrupted": "The run has not finished: it is still going, or its process ended.",
}
UNFINISHED = "Not finished: "
"""Begins the result of a call that handed a task on, and left it waiting."""
_SHOWN = 300


def finish(transcript: Transcript, reason: Reason, answer: str = "", **detail: object) -> None:
    """End the run. For a stop, the answer is made here."""
    skip_open(transcript)
    steps, left = transcript.steps, transcript.abandoned is not None
    lines = [_LEADS[reason], *done(steps, left=left), *_last_finding(steps)] if reason in _LEADS else [answer]
    lines += [f"The plan was refused. {one_line(each, _SHOWN)}" for each in transcript.refusals[-1:]]
    lines += [*failures(steps), *_unreached(transcript, reason)]
    transcript.add("finished", reason=reason, answer="\n".join(filter(None, lines)), **detail)


def skip_open(transcript: Transcript) -> None:
    for at in transcript.open:
        transcript.add("observed", step=at, observation=Observation(status="skipped", text="The run stopped first."))


def outcome(transcript: Transcript, *, alive: bool = False) -> dspy.Prediction:
    """The agent's outputs for the run as it stands. While it is `alive`, a write that has begun is not in doubt."""
    approvals = transcript.approvals(alive=alive)
    reason: Reason
    if transcript.ending:
        reason, answer = transcript.ending
    elif waiting := [each for each in approvals if each.state != "interrupted"]:
        reason = "outcome_unknown" if any(each.state == "unknown" for each in waiting) else "approval"
        lines = []
        for each in waiting:
            whole = each.name == WHOLE_PLAN
            listed = ["a plan with these writes", *each.arguments["writes"]] if whole else []
            call = "\n- ".join(listed) or Call(name=each.name, arguments=each.arguments)
            if each.state == "unknown":
                lines.append(f"I cannot tell whether {call} took effect. A person has to check before I go on.")
            else:
                needs = "Please confirm" if each.approver == CALLER else "This is waiting for approval"
                lines.append(f"{needs}: {call}")
        answer = "\n".join([*done(transcript.steps), *(dict.fromkeys(lines) if transcript.plans else lines)])
    else:
        reason, answer = "interrupted", _LEADS["interrupted"]
    status: Status = "stopped" if reason in _LEADS else "done" if transcript.ending else "needs_approval"
    return dspy.Prediction(
        answer=answer,
        status=status,
        reason=reason,
        steps=transcript.calls,
        run_id=transcript.run_id,
        approvals=approvals,
    )


def done(steps: Sequence[Step], *, left: bool = False) -> list[str]:
    """A line for each write that took effect. With `left`, those that were not undone say so."""
    undos, lines = {step.undoes: step for step in steps if step.succeeded}, []
    for at, step in enumerate(steps):
        if step.effect == "write" and step.succeeded and step.undoes is None and (seen := step.observation):
            call, result = (
                one_line(str(step.action), _SHOWN),
                f" -> {one_line(seen.text, _SHOWN)}" * (seen.text != RECEIPT),
            )
            if at in undos:
                lines.append(f"Done, and then undone: {call}, by {one_line(str(undos[at].action), _SHOWN)}")
            elif seen.text.startswith(UNFINISHED):
                # It only began another agent's task.
                lines.append(f"Begun, and not finished: {call}")
            else:
                lines.append(f"Done{', and left in place' * left}: {call}{result}")
    return lines


def failures(steps: Sequence[Step]) -> list[str]:
    """A line for each call that went wrong and was not made good."""
    lines: dict[str, None] = {}
    for at, step in enumerate(steps):
        seen, name, later = step.observation, step.action.name, steps[at + 1 :]
        if seen is None or seen.succeeded:
            continue
        if step.effect == "plan":
            lines |= {f"The plan was not run. {one_line(seen.text, _SHOWN)}": None} if seen.status != "skipped" else {}
            continue
        # A later success mends a slip. It does not mend a write that was tried and not done.
        same_tool = [each for each in later if each.action.name == name and each.turn > step.turn]
        if seen.status in ("invalid", "skipped") and (same_tool or any(s.action == step.action for s in steps[:at])):
            continue
        if step.effect == "read" and any(each.succeeded and each.turn > step.turn for each in later):
            continue
        what = name.replace("_", " ")[:100]
        lead = f'"{what}" was not done.' if step.effect == "write" else f'I could not use "{what}".'
        lines[f"{lead} {one_line(seen.text, _SHOWN)}"] = None
    return list(lines)


def last_write(steps: Sequence[Step]) -> Observation | None:
    """What came of the last write that was meant, leaving out undos and what was skipped."""
    results = (step.observation for step in reversed(steps) if step.effect != "read" and step.undoes is None)
    return next((seen for seen in results if seen and seen.status != "skipped"), None)


def _unreached(transcript: Transcript, reason: Reason) -> list[str]:
    if not (planned := transcript.planned) or reason not in _LEADS or not transcript.written:
        return []
    reached = {step.place.partition("[")[0] for step in transcript.steps[planned.start :] if step.effect != "plan"}
    names = dict.fromkeys(each.call.name for each in planned.writes if each.step not in reached)
    return [f"Planned, and not run: {', '.join(names)}."] if names else []


def _last_finding(steps: Sequence[Step]) -> list[str]:
    found = [step.observation.text for step in steps if step.effect == "read" and step.observation and step.succeeded]
    return [f"The last thing I found: {one_line(text, _SHOWN)}" for text in found[-1:]]

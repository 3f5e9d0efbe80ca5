"""What the approval of a whole plan covers, and which automatic writes need a person after all."""

from honed.tools.references import fits
from honed.tools.transcript import Transcript


def is_covered(run: Transcript, at: int, approver: str) -> bool:
    """Whether this approver has approved the write, or the undo, as a part of its plan.

    A step of a plan is proposed once, and a loop never passes the `max` that was shown, so nothing is spent twice.
    """
    step = run.steps[at]
    shown_as = at if step.undoes is None else step.undoes
    if not (planned := run.plan_of(shown_as)):
        return False
    says = [each for each, say in enumerate(run.steps) if say.effect == "plan" and run.plan_of(each) is planned]
    if not all(run.steps[each].succeeded for each in says):
        return False
    if not any(run.holds[each].approver == approver and not run.holds[each].expired for each in says):
        return False
    write, name = run.steps[shown_as].action, run.steps[shown_as].place.partition("[")[0]
    listed = [each for each in planned.writes if (each.step, each.call.name) == (name, write.name)]
    if step.undoes is not None:
        return any(each.undo == step.action.name for each in listed)
    return any(approver in (each.approvers or ()) and fits(each.call.arguments, write.arguments) for each in listed)


def may_repeat(run: Transcript, at: int) -> bool:
    """Whether a later plan or attempt may be making a done write again in other words.

    It is taken to, once the tool has written as often as the plan in which it first wrote meant it to.
    """
    step, since = run.steps[at], max(run.attempt_start, run.planned.start if run.planned else 0)
    done = [each for each, s in enumerate(run.steps[:at]) if s.succeeded and s.action.name == step.action.name]
    if step.undoes is not None or not done or done[0] >= since:
        return False
    meant = first.writes if (first := run.plan_of(done[0])) else []
    return len(done) >= sum(each.times for each in meant if each.call.name == step.action.name)

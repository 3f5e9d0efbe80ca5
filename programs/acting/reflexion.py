"""Judging an attempt, and the lessons that later attempts and the same user's later runs are given."""

from collections.abc import Sequence

import dspy

from honed.models.embedded.encoders import Encoder, Reranker
from honed.models.errors import ModelError, PromptTooLong
from honed.programs.acting.mentions import stems
from honed.programs.acting.planning import told
from honed.retrieval.sentences import sentences
from honed.signatures.actions import Step
from honed.signatures.plans import JudgeAttempt, Lesson
from honed.tools.references import value_of
from honed.tools.rehearsal import current_rehearsal
from honed.tools.transcript import Transcript

MOST_LESSONS, LONGEST_LESSON = 2, 300
RECALLED_RUNS = 20

_SIMILAR = 0.8
_BACKED = 0.75
"""The share of an answer's own words that the findings have to hold."""
_MOST_SENTENCES = 40


class Evaluator(dspy.Module):
    def __init__(self) -> None:
        self.judge = dspy.Predict(JudgeAttempt)
        self.judge.spare = True

    def lesson(self, run: Transcript, answer: str, *, guided: bool) -> Lesson | None:
        """None if the attempt stands. A small model is no judge, so its attempts are held against the record."""
        steps = [each for each in run.steps[run.attempt_start :] if each.effect == "read"]
        statuses = {each.action.name: each.observation.status for each in steps if each.observation}
        failed = [name for name, status in statuses.items() if status == "failed"]
        if guided:
            return _by_the_record(run, answer, steps, failed)
        try:
            verdict = self.judge(request=run.request, calls=told(run.calls) or "none", answer=answer)
        except (dspy.AdapterParseError, PromptTooLong):
            return None
        except ModelError:
            # A live answer is not lost for want of a second opinion.
            if current_rehearsal():
                raise
            return None
        text = " ".join(verdict.lesson.split())[:LONGEST_LESSON] or "It did not do all that was asked."
        return None if verdict.succeeded else Lesson(fault="judged", text=text, tools=failed)


def _by_the_record(run: Transcript, answer: str, reads: Sequence[Step], failed: list[str]) -> Lesson | None:
    if run.written or any(each.fault == "unbacked" for each in run.lessons):
        return None
    if failed:
        return Lesson(fault="failed", text=f"{', '.join(failed)} failed. Try another tool.", tools=failed)
    texts = [each.observation.text for each in reads if each.observation and each.succeeded]
    found, own = stems(" ".join(texts)), stems(answer) - stems(run.request)
    # JSON cannot be quoted to a user.
    if (
        found
        and all(isinstance(value_of(each, None), str) for each in texts)
        and (not own or len(own & found) < _BACKED * len(own))
    ):
        return Lesson(fault="unbacked", text="The answer was not in what was found. Quote that.")
    return None


def quote(request: str, findings: Sequence[str], reranker: Reranker) -> str:
    """The sentence of the findings that best answers the request."""
    lines = (line for text in findings for line in text.splitlines())
    found = [line[start:end] for line in lines for start, end in sentences(line)][:_MOST_SENTENCES]
    return max(zip(reranker.scores(request, found), found, strict=True))[1] if found else ""


def recall(run: Transcript, encoder: Encoder) -> list[Lesson]:
    """From this user's latest runs with a similar request. They are in the journal, and go when those runs go.

    Only the names of tools are carried over, never a model's or a tool's words, so nothing planted can come along.
    """
    from honed.tools.journal import current_journal

    journal, me = current_journal(), run.caller
    ids = (
        journal.runs({"user_name": me.user, "tenant": me.tenant, "agent": run.agent}, RECALLED_RUNS) if me.user else ()
    )
    taught = [each for each in map(journal.transcript, ids) if each.lessons and each.caller == me and each.ending]
    if not taught:
        return []
    vectors = encoder.encode([each.request[:2000] for each in (run, *taught)])
    lessons = []
    for earlier in (each for each, vector in zip(taught, vectors[1:], strict=True) if vector @ vectors[0] >= _SIMILAR):
        before, after = _used(earlier.steps[: earlier.attempt_start]), _used(earlier.steps[earlier.attempt_start :])
        text = f"For a similar request, an attempt that used {before} fell short, and the next went on with {after}."
        lessons.append(Lesson(fault=earlier.lessons[-1].fault, text=text[:LONGEST_LESSON]))
    return list({each.text: each for each in lessons}.values())[:MOST_LESSONS]


def _used(steps: Sequence[Step]) -> str:
    """A call that ran has the name of a real tool, where an invalid one may be named anything."""
    ran = (s for s in steps if s.effect != "plan" and s.observation and s.observation.status in ("ok", "failed"))
    return ", ".join(dict.fromkeys(each.action.name for each in ran)) or "no tool"

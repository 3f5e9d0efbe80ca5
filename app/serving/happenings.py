"""What the journal and the memory store show of a program, whichever process wrote it there."""

import json
import time
from collections.abc import Iterator
from typing import Any

import dspy
import sqlalchemy as sql

from honed.app.serving.outbox import Notice
from honed.app.serving.versions import Version
from honed.core.run import running
from honed.evaluation.records import outputs_of
from honed.memory.drafts import drafts_in
from honed.memory.escalations import open_in
from honed.memory.store import Store
from honed.memory.tables import DRAFTS, ESCALATIONS
from honed.tools.approvals import passed_up_as
from honed.tools.endings import outcome
from honed.tools.journal import Journal
from honed.tools.tables import ENTRIES, RUNS
from honed.tools.transcript import Transcript

_APPROVAL_TYPES = {"pending": "approval.waiting", "interrupted": "approval.waiting", "unknown": "approval.unknown"}


class Happenings:
    def __init__(self, name: str) -> None:
        self._name = name
        self._known: dict[Any, list[Notice]] = {}
        """By the state of a run, so that its entries are read once."""

    def after(self, moment: float, *, thorough: bool) -> list[Notice]:
        """`thorough` also looks at every run that waits, since one whose process has died shows no change."""
        return [*self._in_journal(moment, thorough), *self._in_memory(moment)]

    def _in_journal(self, moment: float, thorough: bool) -> list[Notice]:
        if not Journal.exists():
            return []
        waits = ENTRIES.c.kind.in_(("held", "deferred", "unknown", "resolved"))
        paused = sql.exists().where(ENTRIES.c.run_id == RUNS.c.id, waits)
        runs, journal = RUNS.select().where(RUNS.c.agent == self._name), Journal.current()
        with journal.transaction() as database:
            rows = list(database.execute(runs.where(RUNS.c.updated > moment, RUNS.c.waiting | paused)))
            rows += database.execute(runs.filter_by(waiting=True)) if thorough else ()
        found = {}
        for state in {(row.id, row.updated, row.held_until >= time.time()) for row in rows}:
            found[state] = self._known[state] if state in self._known else list(_of_run(journal, *state))
        self._known = found if thorough else self._known | found
        return [notice for notices in found.values() for notice in notices]

    def _in_memory(self, moment: float) -> Iterator[Notice]:
        if not Store.exists():
            return
        waiting = {"escalation.waiting": ESCALATIONS.select(), "draft.waiting": DRAFTS.select().filter_by(waiting=True)}
        with Store.current().transaction() as database:
            for kind, query in waiting.items():
                for row in database.execute(query.where(query.selected_columns.updated > moment)):
                    if json.loads(row.detail)["assistant"] == self._name:
                        yield Notice(kind, f"{row.id} {row.updated!r}", row.updated, {"id": row.id})


def data_of(notice: Notice, version: Version) -> dict[str, Any] | None:
    """The event's data as it now stands. None if it no longer waits, or its user has been forgotten."""
    found: list[Any]
    match notice.type.partition(".")[0], notice.subject.get("id", ""):
        case "approval", key:
            run = _transcript(key.partition("-")[0])
            approvals = [] if passed_up_as(run) else run.approvals()
            found = [each for each in approvals if (each.id, each.state) == (key, notice.subject["state"])]
        case "escalation", key:
            found = open_in(Store.current(), {"id": key})
        case "draft", key:
            found = drafts_in(Store.current(), {"id": key, "waiting": True})
        case "run", key:
            return _result(run, version) if (run := _transcript(key)).ending else None
        case _:
            return notice.subject
    return found[0].model_dump(mode="json") if found else None


def _transcript(run_id: str) -> Transcript:
    return Transcript.of(run_id, Journal.current().entries(run_id))


def _of_run(journal: Journal, run_id: str, updated: float, alive: bool) -> Iterator[Notice]:
    run = Transcript.of(run_id, journal.entries(run_id))
    # It has gone on since its row was read, so `alive` may be wrong. Its new state is seen next time.
    if not run.entries or run.entries[-1].time != updated:
        return
    if run.ending:
        yield Notice("run.finished", run_id, updated, {"id": run_id})
    for each in run.approvals(alive=alive):
        subject = {"id": each.id, "state": each.state}
        yield Notice(_APPROVAL_TYPES[each.state], f"{each.id} {each.state}", updated, subject)


def _result(run: Transcript, version: Version) -> dict[str, Any]:
    """The receiver may pass the answer on to the user, so an assistant's goes through its output guards."""
    result: dspy.Prediction = outcome(run)
    about = {"run_id": run.run_id, "status": result.status, "reason": result.reason}
    if version.shape.keeps_conversations:
        with running(caller=run.caller):
            result = version.program.tell(None, result)
    return outputs_of(result) | about | {"user": run.caller.user, "tenant": run.caller.tenant}

"""The review queue, and what a person decides about its turns."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from honed.bundles.bundle import Bundle
from honed.core.errors import InputError
from honed.data.rows import as_text
from honed.data.tables import Columns, read_table
from honed.data.writing import LONGEST_CELL, write_table
from honed.experiments.operating.accepted import accepted_turns, written
from honed.experiments.operating.labelling import Labeller
from honed.experiments.references import in_registry, open_bundle, served
from honed.memory.turns import MOST_WAITING, KeptTurn, Label, State, Turns
from honed.signatures.actions import Call

UNCHANGED = "unchanged"
"""In place of a correction: the answer was right, whatever its caller thought."""
WHY = {"down": "thumbs-down", "error": "error", "abstained": "abstained", "sample": "sample", "": ""}
_DECISIONS: dict[str, State] = {"train": "train", "regression": "regression", "dismiss": "dismissed"}
_SPELLINGS = {"accept": "train", "training": "train", "must_pass": "regression", "dismissed": "dismiss"}
_SHEET = ["id", "why", "message", "answer", "comment", "suggested", "correction", "decision"]


@dataclass(frozen=True)
class Verdict:
    turn: KeptTurn
    state: State
    correction: str | None = None


def served_name(ref: str) -> str:
    """Without MLflow, which a list of turns does not need."""
    name = parsed[0] if (parsed := in_registry(ref)) else Bundle(Path(ref).expanduser()).manifest.name
    if not Turns.current(create=False).knows(name):
        raise InputError(f'No turn of "{name}" is kept here. Check the name, or serve it first.')
    return name


def message_in(turn: KeptTurn, *, history: bool = True) -> str:
    inputs = {name: value for name, value in turn.inputs.items() if name != "tools"}
    earlier = inputs.pop("conversation", None) or inputs.pop("history", None)
    try:
        lines = [f"({each['role']}: {each['content']})" for each in earlier or ()]
    except (TypeError, KeyError):
        lines = [f"({earlier})"]
    return "\n".join([*lines * history, _fields(inputs)]) if turn.inputs else "(not kept)"


def answer_in(turn: KeptTurn) -> str:
    outputs = {name: value for name, value in turn.outputs.items() if value not in ("", [], None, False)}
    if outputs.keys() == {"intent", "confidence"}:
        return f"{outputs['intent']} (confidence {outputs['confidence']})"
    if "status" in outputs and "calls" in outputs:
        outputs["calls"] = "; ".join(str(Call(**each)) for each in outputs["calls"])
    first = {name: outputs[name] for name in ("answer",) if name in outputs}
    return turn.error or _fields(first | {name: value for name, value in outputs.items() if name != "confidence"})


def _fields(values: dict[str, Any]) -> str:
    texts = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in values.items()}
    return "\n".join(text if len(texts) == 1 else f"{name}: {text}" for name, text in texts.items())


class Review:
    def __init__(self, ref: str, by: str, trust: bool = False) -> None:
        self.name, self._ref, self._by, self._trust = served_name(ref), ref, by, trust
        self._store = Turns.current()

    def queue(self) -> list[KeptTurn]:
        """By reason, and then the latest first."""
        return sorted(self._store.find(self.name, state="waiting"), key=lambda each: [*MOST_WAITING].index(each.reason))

    def turn(self, turn_id: str) -> KeptTurn:
        """Any that is kept, in the queue or not."""
        if not (found := self._store.find(self.name, id=turn_id.strip().casefold())):
            raise InputError(f'{self.name} has no turn "{turn_id[:40]}". It may have been deleted.')
        return found[0]

    @cached_property
    def labeller(self) -> Labeller:
        """A bare name stands for the version that answered last, since there may be no champion."""
        bare = in_registry(self._ref) and self._ref == self.name
        latest = self._store.find(self.name, limit=1) if bare else []
        bundle = open_bundle(latest[0].version if latest else self._ref)
        return Labeller(bundle.manifest.program, bundle.manifest.labelling, served(bundle, None, self._trust))

    def decided(self, verdict: Verdict) -> KeptTurn:
        """The turn as it is to be stored."""
        turn, correction = verdict.turn, verdict.correction
        if verdict.state == "dismissed":
            return turn.model_copy(update={"state": "dismissed", "label": None})
        if correction is None and turn.label:
            return turn.model_copy(update={"state": verdict.state})
        if correction is None and turn.rating == "down":
            raise InputError(f'it got a thumbs-down. Give a correction, or "{UNCHANGED}" if the answer was right.')
        correction = None if correction and correction.strip().casefold() == UNCHANGED else correction
        row, private = self.labeller.row(turn, correction)
        how: Any = (
            "accepted" if correction is None else "corrected" + " by its caller" * (correction == turn.correction)
        )
        label = Label(row=row, private=private, how=how, by=self._by, time=time.time())
        return turn.model_copy(update={"state": verdict.state, "label": label})

    def decide(self, verdicts: Sequence[Verdict]) -> Counter[str]:
        """All or none. Returns how many went each way."""
        turns = []
        for verdict in verdicts:
            try:
                turns.append(self.decided(verdict))
            except InputError as error:
                raise InputError(f"Turn {verdict.turn.id}: {error}") from None
        self._store.change(turns)
        return Counter(each.state for each in turns)

    def write_sheet(self, path: Path) -> int:
        texts = (
            [turn.id, WHY[turn.reason], message_in(turn), answer_in(turn), turn.comment, turn.correction, "", ""]
            for turn in self.queue()
        )
        rows = [{name: text[:LONGEST_CELL] for name, text in zip(_SHEET, each, strict=True)} for each in texts]
        if rows:
            write_table(path, _SHEET, rows, private=True)
        return len(rows)

    def read_sheet(self, path: Path) -> Counter[str]:
        """A correction with no decision goes to the training rows. A row with neither goes on waiting."""
        turns: dict[str, KeptTurn] = {}
        for line in read_table(path, Columns(["id"], ["decision", "correction"])):
            word, correction = (as_text(line.values.get(name)) for name in ("decision", "correction"))
            if not (word or correction):
                continue
            if (state := _DECISIONS.get(_SPELLINGS.get(word.casefold(), word.casefold() or "train"))) is None:
                raise line.error(
                    f'the decision is "{word[:40]}". Write train, regression or dismiss, or leave it blank.'
                )
            try:
                if (turn := self.turn(as_text(line.values.get("id")))).id in turns:
                    raise InputError(f'"{turn.id}" is decided further up too. Keep one.')
                turns[turn.id] = self.decided(Verdict(turn, state, correction or None))
            except InputError as error:
                raise line.error(str(error)) from None
        if not turns:
            raise InputError(f'{path} has no decisions yet. Write train, regression or dismiss under "decision".')
        self._store.change(list(turns.values()))
        return Counter(each.state for each in turns.values())

    def export(self, path: Path) -> int:
        """The accepted rows as a labelled file, each with its origin."""
        rows = [
            label.row
            | {"use": turn.state, "turn": turn.id, "version": turn.version}
            | {
                "served": written(turn.time),
                "labelled": label.how,
                "reviewer": label.by,
                "reviewed": written(label.time),
            }
            for turn, label in accepted_turns(self.name)
        ]
        if not rows:
            raise InputError(f"No row of {self.name} has been accepted yet.")
        write_table(path, list(dict.fromkeys(name for row in rows for name in row)), rows, private=True)
        return len(rows)

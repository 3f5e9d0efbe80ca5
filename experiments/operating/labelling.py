"""From a kept turn, and perhaps a correction, to a row in the shape of its program's labelled files."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dspy

from honed.bundles.manifest import Labelling
from honed.core.errors import InputError, suggest
from honed.data.exchanges import Exchanges
from honed.data.fields import Fields
from honed.data.shapes import OUT_OF_SCOPE, Messages, Queries, Questions
from honed.data.solved import Solved
from honed.data.tables import Line, tidy
from honed.experiments.labels import shape_of
from honed.experiments.operating.keeping import follows_up
from honed.experiments.operating.masks import with_placeholders
from honed.memory.state import Conversation
from honed.memory.turns import KeptTurn
from honed.programs.assistant import Assistant
from honed.programs.assisting.follow_ups import FollowUps
from honed.programs.assisting.settings import BUILT_IN
from honed.retrieval.index import snapshot_of
from honed.signatures.acting import KNOWLEDGE
from honed.signatures.actions import Turn


class Labeller:
    def __init__(self, kind: str, labelling: Labelling, program: dspy.Module) -> None:
        self._program, self._snapshot = program, snapshot_of(program)
        documents = self._snapshot.documents if self._snapshot else None
        self._shape = replace(shape_of(kind, program, labelling, documents, None), renamed={})

    def row(self, turn: KeptTurn, correction: str | None) -> tuple[dict[str, Any], bool]:
        """Its cells, which the program's own reader has checked, and whether it is for its caller alone."""
        if not turn.inputs:
            raise InputError("its text was not kept, so it can only be dismissed.")
        if correction is None and (turn.error or not turn.outputs):
            raise InputError("it failed, so it has no answer to accept. Give a correction.")
        labels = self._as_answered(turn.outputs) if correction is None else self._corrected(correction.strip())
        cells, snapshot = with_placeholders(self._inputs(turn), labels), self._snapshot
        closed = bool(snapshot and snapshot.catalog.restricted.any())
        # An earlier answer in the conversation may have been for this caller alone.
        private = turn.private or bool(turn.caller and follows_up(cells))
        if private or closed or ("expected" in labels and "tools" not in cells):
            cells = turn.caller | cells
        self._shape.row(Line(None, 0, dict(cells)))
        return cells, private

    @property
    def wanted(self) -> str:
        """What a correction is, in words."""
        if isinstance(self._shape, Exchanges):
            return "the right answer, or a label or route"
        words = {"label": "label", "answers": "answer", "gold_ids": "documents' ids", "expected": "tools or calls"}
        return f"the right {words.get(main, main)}" if (main := self._main()) else "the right outputs, as a JSON object"

    def _inputs(self, turn: KeptTurn) -> dict[str, Any]:
        inputs = {name: value for name, value in turn.inputs.items() if value not in (None, [])}
        if isinstance(self._program, Assistant) and (earlier := inputs.pop("conversation", None)):
            # A row with a history teaches no part, so it gets one only if it cannot be understood without.
            past = Conversation.of(list(map(Turn.model_validate, earlier)))
            asked = self._program.director.asker(self._program.router, past)
            if asked or FollowUps(self._program.follow_ups.encoder).read(inputs["text"], past).follows:
                inputs["history"] = earlier
        return inputs

    def _as_answered(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        shape = self._shape
        if isinstance(shape, Fields):
            return {name: outputs[name] for name in shape.outputs if name in outputs}
        if isinstance(shape, Messages):
            return {"label": outputs["intent"]}
        if isinstance(shape, Queries):
            return {"gold_ids": outputs["hits"][:1]}
        if outputs.get("draft") or outputs.get("withheld"):
            raise InputError("its answer was held back, and is not the one shown. Give a correction.")
        if isinstance(shape, Solved):
            return {"sql": outputs["sql"]}
        answered = {"answers": []} if outputs.get("abstained") else {"answers": [outputs.get("answer")]}
        answered |= {"gold_ids": outputs["citations"]} if answered["answers"] and outputs.get("citations") else {}
        if isinstance(shape, Questions):
            return answered
        calls = [each for each in outputs.get("calls", ()) if each["name"] != KNOWLEDGE.name]
        # In a labelled file, a list holds the accepted values of one argument.
        expected = [
            {"name": each["name"], "arguments": {k: [v] for k, v in each["arguments"].items()}} for each in calls
        ]
        if not isinstance(shape, Exchanges):
            return {"expected": expected or [each["name"] for each in outputs.get("calls", ())][:1]}
        route, intent = outputs["route"], outputs["intent"]
        if shape.route_of(intent) != route and shape.route_of(route) != route:
            raise InputError(f"no label leads to the route {route}. Give a correction, or dismiss it.")
        label = {"label": intent if shape.route_of(intent) == route else route}
        label |= {"sql": outputs["sql"]} if route == "sql" and outputs.get("sql") else {}
        return label | (answered if route == "rag" else {"expected": expected} if expected else {})

    def _corrected(self, text: str) -> dict[str, Any]:
        if text.startswith("{"):
            return self._cells(text)
        if not text or not (main := self._main()):
            raise InputError(f"a correction is {self.wanted}.")
        if isinstance(self._shape, Messages | Exchanges):
            known = self._labels()
            if label := known.get(tidy(text)):
                return {"label": label}
            if isinstance(self._shape, Messages):
                new = f"For a new one, write {json.dumps({'label': text[:60]}, ensure_ascii=False)}."
                raise InputError(f'there is no label "{text[:60]}". {suggest(text, known.values())} {new}')
        return {main: text}

    def _cells(self, text: str) -> dict[str, Any]:
        try:
            cells = dict(json.loads(text))
        except (ValueError, RecursionError):
            raise InputError("the correction begins with { and is not a JSON object.") from None
        columns = self._shape.columns()
        known = [*columns.required, *columns.optional, *(["answers", "gold_ids"] * isinstance(self._shape, Fields))]
        if "expected" in known and "name" in cells:
            return {"expected": [cells]}
        names = {heading: name for name in known for heading in columns.headings(name)} | {tidy(k): k for k in known}
        for name in (each for each in cells if tidy(each) not in names and not self._shape.keep_others):
            raise InputError(f'there is no column "{name}". {suggest(name, known)}')
        return {names.get(tidy(name), tidy(name)): value for name, value in cells.items()}

    def _main(self) -> str | None:
        """The column that a correction in plain text fills."""
        if isinstance(shape := self._shape, Fields):
            outputs = [name for name in shape.outputs if name != "reasoning"]
            return "answer" if "answer" in outputs else outputs[0] if len(outputs) == 1 else None
        if isinstance(shape, Solved):
            return "sql"
        return "answers" if isinstance(shape, Exchanges) else shape.needs.required[-1]

    def _labels(self) -> dict[str, str]:
        program = self._program
        known = [*getattr(program, "router", program).labels, OUT_OF_SCOPE]
        if isinstance(program, Assistant):
            known = [*filter(program.routes.names, BUILT_IN), *known]
        return {tidy(each): each for each in known}

"""The shape of an assistant's labelled file: a message, and any of where it should go, be told and lead to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from honed.data.cells import caller_in, facts_in, history_in
from honed.data.rows import Row, as_text, text_in, texts_in
from honed.data.shapes import CALLER, GOLD_ALIASES, LABELLED_BY, Questions, Shape, labeller_in
from honed.data.tables import Columns, Line
from honed.data.tasks import Tasks
from honed.signatures.acting import KNOWLEDGE
from honed.signatures.actions import ToolSpec


@dataclass(frozen=True, kw_only=True)
class Exchanges(Shape):
    """A blank cell is no label. An empty list says that there is no answer, or no call to make."""

    route_of: Callable[[str], str]
    tools: Mapping[str, ToolSpec] | None

    needs = Columns(
        ["text"],
        [
            "label",
            "answers",
            "gold_ids",
            "gold_quotes",
            "key_facts",
            "expected",
            "results",
            "sql",
            "history",
            LABELLED_BY,
            *CALLER,
        ],
        {
            "text": ["message", "question", "request"],
            "label": ["intent", "route"],
            "answers": ["answer", "reply"],
            "history": ["conversation"],
            **GOLD_ALIASES,
        },
    )

    def row(self, line: Line) -> Row:
        text, label = text_in(line, "text"), as_text(line.values.get("label"))
        given = {name for name in ("answers", "expected", "sql") if as_text(line.values.get(name))}
        given |= {"answers"} if facts_in(line) else set()
        if label and self.route_of(label) in ("escalate", "decline") and (texts_in(line, "answers") or facts_in(line)):
            # What a person replied is not for the assistant to say, and obeying the route would score nothing.
            given.discard("answers")
        inner = replace(line, values={"answers": "", **line.values, "question": text, "request": text})
        labels: dict[str, Any] = {}
        setting, group = caller_in(line), None
        if "answers" in given:
            asked = Questions(documents=self.documents, lost_documents=self.lost_documents).row(inner)
            labels, group = asked.labels, asked.group
        if "expected" in given:
            if self.tools is None:
                raise line.error('"expected" names calls, and the experiment has no tools. Add tools: FILE.')
            task = Tasks(tools=self.tools).row(inner)
            labels, setting = labels | {k: v for k, v in task.labels.items() if k != "answers"}, task.setting
        if "sql" in given:
            labels["sql"] = text_in(line, "sql")
        if not (label or given):
            raise line.error('it has no "label", "answers" or "expected". Fill one in or delete the row.')
        route = self.route_of(label) if label else self._implied(labels)
        labels |= ({"label": label} if label else {}) | ({"route": route} if route else {})
        labels |= labeller_in(line)
        turns = history_in(line)
        inputs = {"text": text} | ({"conversation": turns["history"]} if turns else {})
        return Row(inputs, labels, None if "expected" in given else group, label or route or "no call", setting=setting)

    def _implied(self, labels: dict[str, Any]) -> str | None:
        """A row that only looks something up in the documents is a question."""
        if "sql" in labels:
            return "sql"
        calls = {each["name"] for each in labels.get("expected", ())}
        if calls - {KNOWLEDGE.name}:
            return "agent"
        if calls:
            del labels["expected"]
        return self.route_of("rag") if calls or "expected" not in labels else None

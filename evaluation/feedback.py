"""Saying in words what was wrong with a prediction, for a model that writes better instructions."""

import json

from honed.evaluation.calls import calls_made
from honed.evaluation.records import Record
from honed.evaluation.wording import words

_SHOWN = 400


def feedback(record: Record) -> str:
    """What the metric said, if it says anything, and otherwise how the outputs differ from the labels."""
    if record.error:
        return f"The run failed: {record.error}"
    lead = "This is right." if record.score == 1 else f"This scored {record.score:.2f} of 1."
    if record.feedback or record.score == 1:
        return f"{lead} {record.feedback}".strip()
    labels, outputs, lines = record.row.labels, record.outputs(), [lead]
    if "answers" in labels and "answer" in outputs:
        lines += _about_the_answer(str(outputs["answer"]), labels["answers"], bool(labels.get("expected") is None))
    if isinstance(labels.get("expected"), list) and outputs.keys() & {"calls", "steps"}:
        made = ", ".join(map(str, calls_made(record.row.labels, record.prediction))) or "none"
        lines.append(f"The calls were: {made[:_SHOWN]}. Expected, with accepted values: {_json(labels['expected'])}.")
    cited = {
        each.get("doc_id") for key in ("hits", "citations") for each in outputs.get(key) or () if isinstance(each, dict)
    }
    if cited and (missed := [each for each in labels.get("gold_ids", ()) if each not in cited]):
        lines.append(f"It did not use the documents {_json(missed)}.")
    differing = (name for name in outputs if name in labels and name != "answer" and labels[name] != outputs[name])
    lines += [f'"{name}" should be {_json(labels[name])}, not {_json(outputs[name])}.' for name in differing]
    if "answers" not in labels and "answer" in labels and "answer" in outputs:
        lines += _about_the_answer(str(outputs["answer"]), [str(labels["answer"])], True)
    return " ".join(lines)


def _about_the_answer(said: str, accepted: list[str], whole: bool) -> list[str]:
    if not whole:
        return [f"The answer should contain one of {_json(accepted)}."] if accepted else []
    if not accepted:
        return ["There is no answer to this, so none should be given."]
    wanted, given = words(accepted[0]), words(said)
    lines = [f"The answer should be {_json(accepted[0])}."]
    if given and set(wanted) < set(given):
        lines.append("It is there, with too many other words.")
    elif given and set(given) < set(wanted):
        lines.append("Part of it is missing.")
    return lines


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:_SHOWN]

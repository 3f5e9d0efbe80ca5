"""A row's inputs, labels and outputs as a few lines of text each."""

from collections.abc import Mapping
from typing import Any

from honed.core.words import shortened
from honed.data.shapes import LABELLED_BY
from honed.experiments.report.content import Fields
from honed.experiments.spans import as_json

LONGEST = 1200
_QUOTED = 160

_UNSAID = ("grades", "run_id", "approvals", "escalation", "draft", LABELLED_BY)
_REPEATS = {"intent": "label", "answer": "answers"}
_NOTHING = {"answers": "(unanswerable)", "expected": "(no call)", "calls": "(no call)", "hits": "(nothing found)"}


def fields(values: Mapping[str, Any]) -> Fields:
    """Without what is blank, repeated, or only of use to a running program."""
    shown = {}
    for name, value in values.items():
        if name in _UNSAID or _REPEATS.get(name) in values or (name == "abstained" and value is False):
            continue
        if text := _text(value) or _NOTHING.get(name):
            shown[name] = shortened(text, LONGEST)
    return shown


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_item, value))
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1 else str(value)
    return value if isinstance(value, str) else "" if value in (None, {}) else as_json(value)


def _item(item: Any) -> str:
    match item:
        case {"action": call, "observation": {"status": status, "text": text}}:
            return f"{_item(call)} → {'' if status == 'ok' else f'({status}) '}{_brief(text)}"
        case {"action": call}:
            return _item(call)
        case {"name": name, "arguments": dict(arguments)}:
            return f"{name}({', '.join(f'{key}={as_json(value)}' for key, value in arguments.items())})"
        case {"doc_id": document, "quote": quote}:
            return f"{document}: {_brief(quote)}"
        case {"doc_id": document, "score": _}:
            return str(document)
        case {"role": role, "content": content}:
            return f"{role}: {_brief(content)}"
        case {"name": name} if len(item) == 1 or "parameters" in item:
            return str(name)
    return item if isinstance(item, str) else as_json(item)


def _brief(text: Any) -> str:
    return shortened(" ".join(str(text).split()), _QUOTED)

"""Reading the parts of A2A messages and artifacts."""

import json
from collections.abc import Iterable
from typing import Any

from a2a.helpers import get_data_parts, get_text_parts
from a2a.types import Part


def with_integers(value: Any) -> Any:
    """A2A carries every number as a float."""
    if isinstance(value, dict):
        return {key: with_integers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_integers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def told(groups: Iterable[Iterable[Part]]) -> str:
    """The text, or else the data. A file is only named, and its address is not fetched."""
    lists = [list(each) for each in groups]
    parts = [part for each in lists for part in each]
    # The parts of one artifact are the pieces in which it was streamed.
    texts = [text for each in lists if (text := "".join(get_text_parts(each)))]
    data = [] if texts else [json.dumps(with_integers(each), ensure_ascii=False) for each in get_data_parts(parts)]
    files = (each for each in parts if each.WhichOneof("content") in ("raw", "url"))
    named = (
        ", ".join(fact[:300] for fact in ("file", each.filename, each.media_type, each.url) if fact) for each in files
    )
    return "\n".join([*texts, *data, *(f"[{each}]" for each in named)])

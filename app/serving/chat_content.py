"""What is added to an answer for a client that shows only text, and is taken off when the client sends it back."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from honed.core.validation import type_adapter
from honed.signatures.values import Passage

WITHDRAWN = "\n\n[The text above is withdrawn. Please disregard it.]\n\n"
_SOURCES = "\n\nSources: "
_LONGEST_TITLE = 120


def cited(outputs: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each cited document once: its title, and its URL if that is on the web. A user's module may cite in any form."""
    with suppress(ValidationError):
        passages = type_adapter(list[Passage]).validate_python(outputs.get("citations") or [])
        return list({each.doc_id: (_title(each), _link(each.url)) for each in passages}.values())
    return []


def sources_line(outputs: Mapping[str, Any]) -> str:
    """Chat clients draw Markdown, so a title is put where it can be no link, image or tag."""
    named = [(f"`{title.replace('`', chr(39))}`", url) for title, url in cited(outputs)]
    return _SOURCES + ", ".join(f"{name} (<{url}>)" if url else name for name, url in named) if named else ""


def as_answered(content: str) -> str:
    """An earlier reply as the program gave it."""
    standing = content.rpartition(WITHDRAWN)[2].rstrip()
    answer, found, line = standing.rpartition(_SOURCES + "`")
    return answer if found and "\n" not in line else standing


def _title(passage: Passage) -> str:
    return " ".join((passage.title.strip() or passage.doc_id).split())[:_LONGEST_TITLE]


def _link(url: str) -> str:
    return quote(url, safe="%/:?#@!$&'()*+,;=[]") if re.match(r"https?://", url, re.IGNORECASE) else ""

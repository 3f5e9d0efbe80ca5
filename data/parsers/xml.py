"""XML of any vocabulary. Entities are not expanded, and nothing is fetched."""

import re
from html.entities import html5
from pathlib import Path
from typing import Any

from lxml import etree

from honed.core.errors import InputError
from honed.data.parsers.draft import Draft, squeezed
from honed.data.parsers.html import looks_like_html, write_fragment
from honed.data.parsers.reading import Reading

_PROSE = frozenset(("p", "para", "simpara", "paragraph", "text", "body", "content", "description", "summary", "div"))
_ITEMS = frozenset(("li", "listitem", "item", "step"))
_CODE = frozenset(("pre", "programlisting", "screen", "codeblock"))
_CELLS = frozenset(("td", "th", "entry", "cell"))


def read(path: Path) -> Reading:
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(path.read_bytes().lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"It is not well-formed XML, or is past a limit ({error.msg[:150]}). Mend it.") from None
    draft = Draft()
    _write(root, 0, draft)
    if unknown := sorted({each.name for each in root.iter(etree.Entity) if f"{each.name};" not in html5}):
        draft.notes.append(f"Entities such as &{unknown[0]}; are not expanded. Write their text out.")
    return draft.reading()


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _text(element: Any) -> str:
    if element.tag is etree.Entity:
        return html5.get(f"{element.name};", element.text)
    gap = "" if _has_words(element) else " "
    return (element.text or "") + gap.join(_text(child) + (child.tail or "") for child in element)


def _has_words(element: Any) -> bool:
    pieces = (element.text, *(child.tail for child in element))
    return any(piece and not piece.isspace() for piece in pieces) or any(not _name(child) for child in element)


def _write(element: Any, level: int, draft: Draft) -> None:
    name = _name(element)
    kind = name.lower()
    # In a file of records, the facts are often in attributes.
    facts = [f"{key}: {value}" for key, value in element.attrib.items() if "}" not in key and value.strip()]
    rows = list(element.iter("{*}tr", "{*}row")) if kind in ("table", "informaltable") else []
    if rows and all(_name(cell) in _CELLS for row in rows for cell in row):
        draft.paragraph(" ".join(_text(child) for child in element if _name(child) in ("title", "caption")))
        draft.table([_text(cell) for cell in row] for row in rows)
    elif len(element) and not _has_words(element):
        titled = any(_name(child).lower() == "title" for child in element)
        if facts and kind not in _PROSE:
            draft.paragraph(f"{name} ({', '.join(facts)})")
        if kind in _ITEMS and len(element) == 1 and not titled:
            draft.item(_text(element))
            return
        for child in sorted(element, key=lambda child: _name(child).lower() != "title"):
            _write(child, level + titled, draft)
    elif kind == "title" or re.fullmatch("h[1-6]", kind):
        draft.heading(_text(element), max(level, 1) if kind == "title" else int(kind[1]))
    elif kind in _CODE:
        draft.code(_text(element))
    elif looks_like_html(text := _text(element)):
        write_fragment(text, draft)
    elif kind in _PROSE:
        draft.paragraph(squeezed(text))
    elif kind in _ITEMS and not facts:
        draft.item(text)
    elif text.strip() or facts:
        label = f"{name} ({', '.join(facts)})" if facts else name
        draft.paragraph(f"{label}: {squeezed(text)}".removesuffix(": "))

"""DOCX. The XML is walked directly, since python-docx's own view leaves out insertions, controls and text boxes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.oxml import parse_xml

from honed.data.parsers import office
from honed.data.parsers.draft import Draft, squeezed
from honed.data.parsers.pictures import Inset
from honed.data.parsers.reading import Reading

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MATH_TEXT = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"
# Each drawing is stored twice, the second time for older programs.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_LEFT_OUT = frozenset((f"{W}del", f"{W}moveFrom", f"{W}pPr", f"{W}rPr", f"{W}sdtPr", _FALLBACK))
_SIGNS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_MAX_SPAN = 64


def read(path: Path) -> Reading:
    draft = office.opened(path)
    document = docx.Document(str(path))
    parts: dict[str, list[Any]] = {}
    for relation in document.part.rels.values():
        kind = relation.reltype.rpartition("/")[2]
        if not relation.is_external and kind in ("footnotes", "endnotes", "header", "footer", "diagramData"):
            parts.setdefault(kind, []).append(parse_xml(relation.target_part.blob))
    body = _Body(document, parts, draft)
    body.write(document.element.body)
    body.inset.close()
    for diagram in parts.get("diagramData", []):
        for label in diagram.iter("{*}p"):
            draft.item("".join(label.itertext()))
    # A header may be the only place that gives a policy's number or version.
    margins = [squeezed(body.flat(part)) for kind in ("header", "footer") for part in parts.get(kind, [])]
    for text in dict.fromkeys(margins):
        if not re.fullmatch(r"(?i)(page|of|[\d\W])*", text):
            draft.paragraph(text)
    return draft.reading()


def _value(element: Any, path: str) -> str | None:
    found = element.find("/".join(W + step for step in path.split("/")))
    return None if found is None else found.get(f"{W}val", "")


def _inside(element: Any, *tags: str) -> Iterator[Any]:
    """The nearest descendants with these tags, through content controls and tracked insertions."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _LEFT_OUT:
            yield from _inside(child, *tags)


def _looks_like_heading(paragraph: Any, text: str) -> bool:
    """Many authors use bold or capitals in place of a heading style."""
    if not 3 < len(text := text.strip()) < 80 or text.endswith((".", ",", "!")) or ": " in text:
        return False
    runs = [run for run in _inside(paragraph, f"{W}r") if (run.findtext(f"{W}t") or "").strip()]
    bold = bool(runs) and all(_value(run, "rPr/b") in ("", "1", "true") for run in runs)
    return bold or (text.isupper() and sum(map(str.isalpha, text)) > len(text) / 2)


class _Body:
    def __init__(self, document: Any, parts: dict[str, list[Any]], draft: Draft) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in document.styles.element.iter(f"{W}style")}
        used = {each.get(f"{W}val") for each in document.element.iter(f"{W}pStyle")} & self._styles.keys()
        self._has_headings = any("heading" in (_value(self._styles[each], "name") or "").lower() for each in used)
        self._notes = {
            (f"{note.tag}Reference", note.get(f"{W}id")): note
            for part in (*parts.get("footnotes", []), *parts.get("endnotes", []))
            for note in part
        }
        self._draft, self._part = draft, document.part
        self.inset = Inset(draft)
        self._cited: list[Any] = []
        self._numbered = 0

    def write(self, container: Any) -> None:
        for block in _inside(container, f"{W}p", f"{W}tbl"):
            if block.tag == f"{W}tbl":
                self._table(block)
            else:
                self._paragraph(block)
            for drawing in _inside(block, f"{W}drawing", f"{W}pict"):
                self.inset.write(drawing, self._part)
            # A note is found with the text that it is about only if it stands near it.
            while self._cited:
                number, note = self._cited.pop(0)
                self._draft.paragraph(f"[^{number}]: {self.flat(note)}")

    def flat(self, container: Any) -> str:
        boxes: list[Any] = []
        texts = [self._text(paragraph, boxes) for paragraph in _inside(container, f"{W}p")]
        return " ".join(texts + [self.flat(box) for box in boxes]).strip()

    def _paragraph(self, paragraph: Any) -> None:
        boxes: list[Any] = []
        text = self._text(paragraph, boxes)
        chain, style = [paragraph], _value(paragraph, "pPr/pStyle")
        while style in self._styles and len(chain) < 20:
            chain.append(self._styles[style])
            style = _value(chain[-1], "basedOn")
        names = [(_value(each, "name") or "").lower() for each in chain[1:]] or [""]
        outline = next((depth for each in chain if (depth := _value(each, "pPr/outlineLvl"))), None)
        named = next((match[1] for name in names if (match := re.fullmatch(r"heading ([1-9])", name))), "0")
        level = int(named) if outline is None else (int(outline) + 1) % 10
        numbering = next((number for each in chain if (number := _value(each, "pPr/numPr/numId"))), "0")
        if level or names[0] == "title":
            self._draft.heading(text, level or 1)
        elif numbering != "0" or names[0].startswith(("list bullet", "list number")):
            self._draft.item(text)
        elif not self._has_headings and _looks_like_heading(paragraph, text):
            self._draft.heading(text, 2)
        else:
            self._draft.paragraph(text)
        for box in boxes:
            self.write(box)

    def _text(self, element: Any, boxes: list[Any]) -> str:
        pieces = []
        for child in element:
            if child.tag in (f"{W}t", _MATH_TEXT):
                pieces.append(child.text or "")
            elif child.tag in _SIGNS:
                pieces.append(_SIGNS[child.tag])
            elif child.tag == f"{W}txbxContent":
                boxes.append(child)
            elif (note := self._notes.pop((child.tag, child.get(f"{W}id")), None)) is not None:
                self._numbered += 1
                self._cited.append((self._numbered, note))
                pieces.append(f"[^{self._numbered}]")
            elif child.tag not in _LEFT_OUT:
                pieces.append(self._text(child, boxes))
        return "".join(pieces)

    def _table(self, table: Any) -> None:
        rows = [row for row in _inside(table, f"{W}tr") if _value(row, "trPr/del") is None]
        cells = [list(_inside(row, f"{W}tc")) for row in rows]
        if all(len(row) == 1 for row in cells):
            # A frame around ordinary text.
            for row in cells:
                self.write(row[0])
            return
        grid: list[list[str]] = []
        for row, found in zip(rows, cells, strict=True):
            texts = [""] * min(int(_value(row, "trPr/gridBefore") or 0), _MAX_SPAN)
            for cell in found:
                text = self.flat(cell)
                # Each row must make sense without the one above it.
                if _value(cell, "tcPr/vMerge") in ("", "continue") and grid and len(texts) < len(grid[-1]):
                    text = text or grid[-1][len(texts)]
                span = min(int(_value(cell, "tcPr/gridSpan") or 1), _MAX_SPAN)
                texts += [text] + [text if not grid and len(found) > 1 else ""] * (span - 1)
            grid.append(texts)
        self._draft.table(grid)

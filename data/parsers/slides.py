"""PPTX: each slide is a page under its title, followed by the speaker's notes."""

from pathlib import Path
from typing import Any

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.oxml import parse_xml
from pptx.shapes.group import GroupShape

from honed.data.parsers import office
from honed.data.parsers.draft import Draft
from honed.data.parsers.pictures import Inset
from honed.data.parsers.reading import Reading

_MARGINS = (PP_PLACEHOLDER.SLIDE_NUMBER, PP_PLACEHOLDER.DATE)
_BULLETED = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)


def read(path: Path) -> Reading:
    draft = office.opened(path)
    footers, inset = set[str](), Inset(draft)
    for number, slide in enumerate(pptx.Presentation(str(path)).slides, start=1):
        draft.page = number
        title = slide.shapes.title
        if title is None or not title.has_text_frame or not draft.heading(title.text_frame.text):
            draft.close_headings()
        _write([shape for shape in slide.shapes if shape != title], draft, footers, inset)
        for relation in slide.part.rels.values():
            if relation.reltype.endswith("/diagramData"):
                for label in parse_xml(relation.target_part.blob).iter("{*}p"):
                    draft.item("".join(label.itertext()))
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            draft.paragraph(f"Notes: {notes.text}")
    inset.close()
    return draft.reading()


def _write(shapes: list[Any], draft: Draft, footers: set[str], inset: Inset) -> None:
    # Shapes are stored in the order they were drawn. Those within a fifth of an inch are level.
    for shape in sorted(shapes, key=lambda shape: ((shape.top or 0) // 182_880, shape.left or 0)):
        role = shape.placeholder_format.type if shape.is_placeholder else None
        if isinstance(shape, GroupShape):
            _write(list(shape.shapes), draft, footers, inset)
        elif getattr(shape, "has_table", False):
            _table(shape.table, draft)
        elif getattr(shape, "has_chart", False):
            _chart(shape.chart.part._element, draft)
        elif shape._element.tag.endswith("}pic"):
            inset.write(shape._element, shape.part)
        elif shape.has_text_frame and role not in _MARGINS and shape.text_frame.text not in footers:
            if role == PP_PLACEHOLDER.FOOTER:
                footers.add(shape.text_frame.text)
            for paragraph in shape.text_frame.paragraphs:
                marks = {mark.tag.rpartition("}")[2] for mark in paragraph._p.iterfind("{*}pPr/*")}
                if marks & {"buChar", "buAutoNum"} or (role in _BULLETED and "buNone" not in marks):
                    draft.item(paragraph.text)
                else:
                    draft.paragraph(paragraph.text)


def _table(table: Any, draft: Draft) -> None:
    grid = [[cell.text for cell in row.cells] for row in table.rows]
    for number, row in enumerate(table.rows):
        for column, cell in enumerate(row.cells):
            if cell.is_merge_origin:
                for below in grid[number + 1 : number + cell.span_height]:
                    below[column] = cell.text
    draft.table(grid)


def _chart(chart: Any, draft: Draft) -> None:
    """The figures that the chart has stored, read from its XML because python-pptx knows only some kinds."""
    for title in chart.iter("{*}title"):
        draft.paragraph("".join(each.text or "" for each in title.iter("{*}t")))
    for series in chart.iter("{*}ser"):
        labels, values = (
            {
                point.get("idx"): point.findtext("{*}v")
                for tag in tags
                for point in series.iterfind(f"{{*}}{tag}//{{*}}pt")
            }
            for tags in (("cat", "xVal"), ("val", "yVal"))
        )
        name = series.findtext("{*}tx//{*}v") or "Value"
        if values:
            draft.table([["", name], *([labels.get(index) or "", value or ""] for index, value in values.items())])

import datetime
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from honed import HonedError
from honed.data import workbooks
from honed.data.corpus import read_corpus


def read(made, name):
    made.save(name)
    return read_corpus(Path(name)).documents[0]


def test_a_word_file_gives_headings_lists_and_merged_cells():
    made = docx.Document()
    made.core_properties.title, made.core_properties.modified = "Leave", datetime.datetime(2026, 3, 4)
    made.add_heading("Holidays", 1)
    made.add_paragraph("Ask first", "List Bullet")
    made.add_heading("Days", 2)
    table = made.add_table(3, 2)
    for place, text in {(0, 0): "Land", (0, 1): "Days", (1, 0): "UK", (1, 1): "25", (2, 1): "28"}.items():
        table.cell(*place).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    document = read(made, "a.docx")
    assert document.text == "# Holidays\n\n- Ask first\n\n## Days\n\n| Land | Days |\n| UK | 25 |\n| UK | 28 |"
    assert (document.title, document.date, document.sections[-1].heading) == ("Leave", "2026-03-04", "Holidays > Days")


def test_a_word_file_gives_insertions_boxes_and_footnotes_but_no_deletions():
    made = docx.Document()
    box = "<w:txbxContent><w:p><w:r><w:t>In a box.</w:t></w:r></w:p></w:txbxContent>"
    paragraph = f"""<w:p {nsdecls("w")} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
    <w:del><w:r><w:delText>Ten</w:delText></w:r></w:del><w:ins><w:r><w:t>Five.</w:t></w:r></w:ins>
    <w:r><w:footnoteReference w:id="2"/><mc:AlternateContent><mc:Choice>{box}</mc:Choice>
    <mc:Fallback>{box}</mc:Fallback></mc:AlternateContent></w:r></w:p>"""
    made.element.body.insert(0, parse_xml(paragraph))
    note = '<w:footnote w:id="2"><w:p><w:r><w:t>Working days.</w:t></w:r></w:p></w:footnote>'
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes, made.part.package)
    made.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    assert sorted(read(made, "a.docx").text.split("\n\n")) == ["Five.[^1]", "In a box.", "[^1]: Working days."]


def test_slides_are_pages_with_their_groups_tables_and_notes():
    made = pptx.Presentation()
    first, second = (made.slides.add_slide(made.slide_layouts[layout]) for layout in (1, 6))
    first.shapes.title.text, first.placeholders[1].text = "Plan", "Hire\nShip"
    first.notes_slide.notes_text_frame.text = "Say it slowly."
    table = second.shapes.add_table(1, 2, 0, 900_000, 99, 99).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Q1", "40"
    second.shapes.add_group_shape().shapes.add_textbox(0, 0, 99, 99).text = "Grouped."
    document = read(made, "a.pptx")
    assert document.text == "# Plan\n\n- Hire\n- Ship\n\nNotes: Say it slowly.\n\nGrouped.\n\n| Q1 | 40 |"
    assert [(each.page, each.heading) for each in document.sections] == [(1, "Plan"), (2, "")]


def workbook(*rows):
    made = openpyxl.Workbook()
    for row in rows:
        made.active.append(row)
    return made


def test_a_workbook_gives_each_sheet_with_its_titles_and_tables():
    made = workbook(["Prices"], [], ["Plan", "Fee"], ["Pro", 9.0], [], ["Max", 20], [], ["Extras"], ["Seat", "Fee"])
    made.create_sheet("Hidden").append(["private"])
    made["Hidden"].sheet_state = "hidden"
    made.create_sheet("Notes").append(["No refunds."])
    assert read(made, "a.xlsx").text.split("\n\n") == [
        *("# Sheet", "Prices", "| Plan | Fee |\n| Pro | 9 |\n| Max | 20 |", "Extras", "| Seat | Fee |"),
        *("# Notes", "No refunds."),
    ]


def test_a_workbook_that_lists_documents_is_an_export():
    document = read(workbook(["id", "text", "access"], [7, "words", "hr"]), "a.xlsx")
    assert (document.id, document.text, document.access) == ("7", "words", ("hr",))


def test_encrypted_and_oversized_files_are_refused_with_the_reason(monkeypatch):
    Path("locked.docx").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    with pytest.raises(HonedError, match="encrypted"):
        read_corpus(Path("locked.docx"))
    monkeypatch.setattr("honed.data.parsers.draft.MAX_CELLS", 3)
    with pytest.raises(HonedError, match="limit of 3 cells"):
        read(workbook([1, 2], [3, 4]), "a.xlsx")
    monkeypatch.setattr(workbooks, "MAX_XML_BYTES", 1000)
    with pytest.raises(HonedError, match="unpacks to more than"):
        read(docx.Document(), "a.docx")

"""For `limits.py`: how to make an input of a given size for each limit, and the reader that meets it."""

import json
import sqlite3
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import docx
import openpyxl
import pyarrow.parquet
import pypdfium2
from PIL import Image

from honed.core.errors import InputError
from honed.data import images, rows, sheets, tables, text, workbooks, yaml_text
from honed.data.anonymising import RowAnonymiser
from honed.data.parsers import draft, folders, formats, html, markdown, pdf
from honed.data.shapes import Messages
from honed.experiments.yaml_file import read_yaml
from honed.programs import base
from honed.signatures.actions import ToolSpec, Turn
from honed.tools import schemas
from honed.tools.builtin import arithmetic, folder, ical, mailboxes
from honed.tools.openapi import document as openapi
from honed.tools.sql import checking
from honed.tools.sql.database import Database

PROSE = "A café opens at nine, and the desk answers within two working days. " * 14 + "\n"
SPEC = "openapi: 3.0.0\npaths: {}\nx: "
EVENT = f"BEGIN:VEVENT\nUID:1\nDTSTART:20260304T100000Z\nSUMMARY:{PROSE[:200]}\nEND:VEVENT\n"
LETTER = f"From a@example.com Mon Jan  5 10:00:00 2026\nSubject: Hours\n\n{PROSE * 20}\n"


@dataclass(frozen=True)
class Case:
    limit: int
    make: Callable
    use: Callable
    quick: bool = False


def saved(name, *parts):
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(parts)
    return Path(name)


def filled(name, size, piece, head="", tail=""):
    """A file of about this many bytes."""
    return saved(name, head, *[piece] * (size // len(piece.encode())), tail)


def nested(depth, opening="[", closing="]", inside="1"):
    return opening * depth + inside + closing * depth


def repacked(name, part, before, addition):
    """An Office file with more XML in one of its parts."""
    (docx.Document() if name.endswith(".docx") else openpyxl.Workbook()).save("empty")
    with zipfile.ZipFile("empty") as empty, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for each in empty.namelist():
            content = empty.read(each).replace(b"<sheetData/>", b"<sheetData></sheetData>")
            new.writestr(each, content.replace(before, addition.encode() + before) if part in each else content)
    return Path(name)


def workbook(count, value, last="B"):
    row = '<row><c t="inlineStr"><is><t>{}</t></is></c><c r="{}" t="inlineStr"><is><t>{}</t></is></c></row>'
    body = "".join(row.format(value, f"{last}{number}", "a") for number in range(2, count + 1))
    return repacked("a.xlsx", "sheet1", b"</sheetData>", row.format("text", "B1", "label") + body)


def word(size):
    paragraph = f"<w:p><w:r><w:t>{PROSE}</w:t></w:r></w:p>"
    return repacked("a.docx", "word/document", b"<w:sectPr", paragraph * (size // len(paragraph.encode())))


def parquet(count, value="hello"):
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * count), [value])
    pyarrow.parquet.write_table(pyarrow.table({"text": column, "label": column}), "a.parquet", store_schema=False)
    return Path("a.parquet")


def pages(count):
    (document := pypdfium2.PdfDocument.new()).new_page(600, 800)
    for _ in range(count - 1):
        document.new_page(600, 800)
    document.save("a.pdf")
    return Path("a.pdf")


def picture(pixels):
    Image.new("1", (10_000, pixels // 10_000)).save("a.png")
    return Path("a.png")


def folder_tree(depth):
    (deepest := Path("docs", *"a" * depth)).mkdir(parents=True)
    saved(deepest / "a.txt", PROSE)
    return Path("docs")


def query(sql):
    with closing(sqlite3.connect("a.sqlite")) as connection:
        connection.execute("CREATE TABLE t (a)")
    return sql


def table(path):
    tables.read_table(path, Messages.needs)


def labelled(path):
    shape = Messages(keep_others=True)
    return [row.content for row in RowAnonymiser().rows(shape.read(path), shape)]


def settings(path):
    read_yaml(path, "")


def document(path):
    if (failed := formats.parse(path, alone=False).failed) and "holds no text" not in failed:
        raise InputError(failed)


def listed(root):
    for _, reason in folders.listing([root]).refused:
        raise InputError(reason)


def called(toolset, name, **arguments):
    tool = next(each for each in toolset.tools() if each.name == name)
    tool.run(tool.typed(schemas.checked_arguments(tool.spec, arguments)), None)


def calculated(expression):
    called(arithmetic.calculator(), "calculate", expression=expression)


def mail(path):
    with mailboxes.opened(path) as box:
        next(box.newest_first())


def asked(sql):
    Database("a.sqlite").query(sql)


ANY_TEXT = ToolSpec(name="a", description="", parameters={"type": "object", "properties": {"a": {"type": "string"}}})
HEADER, ROW = "text,label\n", '{"text": "hello", "label": "a"'

CASES = {
    "CSV bytes": Case(text.MAX_FILE_BYTES, lambda n: filled("a.csv", n, f'"{PROSE * 5}",a\n', HEADER), table),
    "CSV rows": Case(sheets.MAX_ROWS, lambda n: saved("a.csv", HEADER, "hello,a\n" * n), table),
    "CSV cells": Case(
        workbooks.MAX_CELLS,
        lambda n: saved("a.csv", *(f"c{at}," for at in range(998)), HEADER, "a\n" * (n // 1000)),
        table,
    ),
    "JSONL rows": Case(sheets.MAX_ROWS, lambda n: saved("a.jsonl", (ROW + "}\n") * n), table),
    "JSON levels": Case(tables.MAX_DEPTH, lambda n: saved("a.jsonl", ROW, f', "x": {nested(n)}}}'), labelled, True),
    "Parquet rows": Case(sheets.MAX_ROWS, parquet, table),
    "Parquet bytes": Case(tables.MAX_UNPACKED, lambda n: parquet(n // 2**17, "a" * 2**16), table),
    "XLSX bytes of XML": Case(workbooks.MAX_XML_BYTES, lambda n: workbook(n // 1070, PROSE), table),
    "XLSX cells": Case(workbooks.MAX_CELLS, lambda n: workbook(n // 16_384, "a", "XFD"), table),
    "characters in a text": Case(
        rows.MAX_INPUT_CHARACTERS, lambda n: filled("a.csv", n, PROSE, HEADER + '"', '",a'), labelled
    ),
    "turns in an input": Case(
        base.MAX_ITEMS,
        lambda n: [{"role": "user", "content": "hello"}] * n,
        lambda turns: base.checked_list("history", turns, Turn),
        True,
    ),
    "YAML characters": Case(
        yaml_text.MAX_CHARACTERS, lambda n: filled("a.yaml", n, "- some words\n", "a:\n"), settings
    ),
    "YAML levels": Case(yaml_text.MAX_DEPTH, lambda n: saved("a.yaml", "a: ", nested(n)), settings, True),
    "YAML aliases": Case(
        yaml_text.MAX_ALIASES, lambda n: saved("a.yaml", "a: &a 1\nb:\n", "- *a\n" * n), settings, True
    ),
    "text bytes": Case(formats.MAX_TEXT_BYTES, lambda n: filled("a.txt", n, PROSE + "\n"), document),
    "Markdown bytes": Case(formats.MAX_TEXT_BYTES, lambda n: filled("a.md", n, f"# Hours\n\n{PROSE}\n"), document),
    "Markdown lines": Case(markdown.MAX_PARTS, lambda n: saved("a.md", "- a short item\n" * n), document),
    "code bytes": Case(formats.MAX_TEXT_BYTES, lambda n: filled("a.py", n, "def a():\n    return 12345\n\n"), document),
    "HTML bytes": Case(formats.MAX_TEXT_BYTES, lambda n: filled("a.html", n, f"<p>{PROSE}</p>"), document),
    "XML bytes": Case(formats.MAX_TEXT_BYTES, lambda n: filled("a.xml", n, f"<p>{PROSE}</p>", "<a>", "</a>"), document),
    "DOCX bytes of XML": Case(workbooks.MAX_XML_BYTES, word, document),
    "HTML levels": Case(html.MAX_NESTING, lambda n: saved("a.html", "<SECTION>a" * n), document),
    "XML levels": Case(256, lambda n: saved("a.xml", nested(n, "<a>", "</a>")), document, True),
    "Markdown levels": Case(49, lambda n: saved("a.md", "- " * n, "a"), document, True),
    "cells in a document": Case(
        draft.MAX_CELLS,
        lambda n: saved("a.html", "<table><tr>", "<th rowspan=60000>a" * 1000, "<tr>" * (n // 1000)),
        document,
    ),
    "PDF pages": Case(pdf.MAX_PAGES, pages, document),
    "pixels": Case(images.MAX_PIXELS, picture, lambda path: images.sendable(path.read_bytes())),
    "folder levels": Case(folders.MAX_DEPTH, folder_tree, listed, True),
    "rows of a sheet as a database": Case(
        sheets.MAX_ROWS, lambda n: saved("a.csv", "name,n\n", "hello,1.5\n" * n), Database
    ),
    "SQL characters": Case(
        checking.MAX_CHARACTERS, lambda n: query(f"SELECT 1 IN ({'12345678, ' * (n // 10)}1)"), asked
    ),
    "OpenAPI bytes": Case(
        openapi.MAX_BYTES, lambda n: filled("a.yaml", n, f"- {PROSE[:60]}\n", SPEC + "\n"), openapi.read_document
    ),
    "OpenAPI values": Case(openapi.MAX_VALUES, lambda n: saved("a.yaml", SPEC, str([1] * n)), openapi.read_document),
    "OpenAPI levels": Case(openapi.MAX_DEPTH, lambda n: saved("a.yaml", SPEC, nested(n)), openapi.read_document, True),
    "OpenAPI levels in JSON": Case(
        openapi.MAX_DEPTH,
        lambda n: saved("a.json", json.dumps({"openapi": "3.0.0", "paths": {}, "x": json.loads(nested(n))})),
        openapi.read_document,
        True,
    ),
    "schema parts": Case(schemas.MAX_SCHEMA_NODES, lambda n: {"anyOf": [{}] * n}, schemas.inlined, True),
    "argument bytes": Case(
        schemas.MAX_ARGUMENT_CHARACTERS,
        lambda n: {"a": "a" * n},
        lambda given: schemas.checked_arguments(ANY_TEXT, given),
        True,
    ),
    "expression characters": Case(arithmetic.MAX_CHARACTERS, lambda n: "1+" * (n // 2) + "1", calculated, True),
    "expression levels": Case(arithmetic.MAX_DEPTH, lambda n: nested(n, "(", ")"), calculated, True),
    "bytes that read_file reads": Case(
        folder.MAX_FILE_BYTES,
        lambda n: filled("a.txt", n, PROSE),
        lambda path: called(folder.files("."), "read_file", path=path.name),
    ),
    "calendar bytes": Case(
        ical.MAX_FILE_BYTES,
        lambda n: filled("a.ics", n, EVENT, "BEGIN:VCALENDAR\n", "END:VCALENDAR\n"),
        ical.CalendarFile,
    ),
    "mbox bytes": Case(mailboxes.MAX_MBOX_BYTES, lambda n: filled("a.mbox", n, LETTER), mail),
}

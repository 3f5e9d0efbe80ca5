"""Sheets that Honed writes."""

from pathlib import Path

import openpyxl
import pytest

from honed.data.rows import text_in, texts_in
from honed.data.tables import Columns, read_table
from honed.data.writing import write_table

TEXTS = ['=HYPERLINK("http://example.com")', "+44 20", "- one\n- two", "@home", "007", 'Größe, "so"; 日本']


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.csv", "rows.jsonl"])
def test_what_is_written_is_read_back(name):
    write_table(Path(name), ["text", "ids"], [{"text": each, "ids": [each, "b"]} for each in TEXTS])
    lines = read_table(Path(name), Columns(["text", "ids"]))
    assert [(text_in(each, "text"), texts_in(each, "ids")) for each in lines] == [(t, [t, "b"]) for t in TEXTS]


def test_no_text_becomes_a_formula():
    for name in ("rows.xlsx", "rows.csv"):
        write_table(Path(name), ["text"], [{"text": each} for each in TEXTS])
    assert {cell.data_type for (cell,) in openpyxl.load_workbook("rows.xlsx").active} == {"s"}
    assert Path("rows.csv").read_text().splitlines()[1].startswith('" =')

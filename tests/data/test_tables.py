import csv
import io
import json
from pathlib import Path
from typing import Literal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed import HonedError
from honed.data.fields import Fields
from honed.data.shapes import Messages, Queries, Questions, one_spelling

ROWS = [
    ("Where is my card, please?", "NA"),
    ('She said "café"; twice', "007"),
    ("Two\nlines for €5", "null"),
    ("=SUM(A1)", "1.50"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def table(separator=",", header=("text", "label"), rows=ROWS, **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **{"lineterminator": "\n", **options}).writerows([header, *rows])
    return out.getvalue()


def read(name, content=None, shape=None):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return (shape or Messages()).read(Path(name))


def pairs(rows):
    return [(row.inputs["text"], row.labels["label"]) for row in rows]


SAVED = {
    "clean.csv": table(),
    "semicolons.csv": table(";"),
    "tabs.tsv": table("\t"),
    "bom.CSV": table().encode("utf-8-sig"),
    "windows.csv": table(";", lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": table("\t").encode("utf-16"),
    "old-mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title.csv": "Messages, March\n\nExported by the desk;\n" + table(),
    "hint.csv": "sep=;\n" + table(";"),
    "blank-rows.csv": table(rows=[ROWS[0], ("", ""), (), *ROWS[1:], (" ", "")]),
    "headings.csv": table(header=(" Text ", "LABEL")),
    "more-columns.csv": table(header=("", "label", "Note", "text", ""), rows=[(1, b, "", a, "") for a, b in ROWS]),
    "pasted.csv": table().replace("my card", "my\xa0card").replace("NA", "NA\0"),
    "joined.csv": table(rows=ROWS[:2]) + table(rows=ROWS[2:]),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "rows": [{"Text": a, "Intent": b} for a, b in ROWS]}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(name):
    assert pairs(read(name, SAVED[name])) == ROWS


cells = st.text(
    st.characters(categories=["L", "N", "P", "Sm", "Sc"], include_characters=" \n", max_codepoint=0x17F), min_size=1
)


@given(
    st.lists(st.tuples(cells.map(str.strip).filter(bool), st.sampled_from("ab")), min_size=1), st.sampled_from(",;\t")
)
def test_any_text_survives_any_separator(rows, separator):
    assert pairs(read("any.csv", table(separator, rows=rows))) == rows


def test_parquet_reads_like_the_clean_file():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), "rows.parquet")
    assert pairs(read("rows.parquet")) == ROWS


def test_a_workbook_reads_as_its_owner_sees_it():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Labels")
    for row in (["March"], [], [None, "Text", "Label"], [None, "a", "NA"], [], [None, "b", 7], [None, 12, 3.0]):
        sheet.append(row)
    sheet["C6"].number_format = "000"
    book.save("rows.xlsx")
    rows = read("rows.xlsx")
    assert pairs(rows) == [("a", "NA"), ("b", "007"), ("12", "3")]
    assert rows[1].origin == "rows.xlsx, row 6"

    book.copy_worksheet(sheet)
    book.save("rows.xlsx")
    with pytest.raises(HonedError, match="both have the columns"):
        read("rows.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv has no rows"),
        ("a.csv", "text,label\n", "a.csv has no rows"),
        ("a.csv", "text,team\nhi,a\n", 'no "label" column; it has "text", "team"'),
        ("a.csv", "text,label\nhi,a\n\nho,\n", 'a.csv, row 4: "label" is empty'),
        ("a.csv", "text,label\nhi, there,a\n", "row 2: it has 3 cells under 2 headings"),
        ("a.csv", 'text,label\nhi,a\n"ho,b\nhu,c\n', "near row 3: a quotation mark"),
        ("a.tsv", 'text\tlabel\n"ho\tb\nhu\tc\n', "a quotation mark"),
        ("a.csv", "text,label,Label\nhi,a,b\n", 'two "label" columns'),
        ("a.csv", "text,label\nГде моя карта,a\n".encode("cp1251"), "Save it as UTF-8"),
        ("a.csv", bytes(range(256)), "is not text"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": \n', "line 3: this is not valid JSON"),
        ("a.jsonl", '{"text": "a", "label": ["b", "c"]}', "several values"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[1, 2]", "must be a JSON object"),
        ("a.xlsx", "text,label", "not an XLSX file"),
        ("a.parquet", "text,label", "not a readable Parquet"),
        ("a.xls", "x", "this kind of file is not read"),
        ("absent.csv", None, "does not exist"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_cause(name, content, message):
    with pytest.raises(HonedError, match=message):
        read(name, content)


def test_other_headings_can_be_mapped():
    shape = Messages(renamed={"text": "Message", "label": "Team"}, group="Customer")
    [row] = read("a.csv", "message,team,label,customer\nhi,desk,ignored,c7\n", shape)
    assert (row.inputs, row.labels["label"], row.group) == ({"text": "hi"}, "desk", "c7")


def test_labels_that_differ_only_in_case_are_one_label():
    rows = read("a.csv", "text,label\na,Billing\nb,billing\nc,billing\nd,OOS\n")
    assert [row.labels["label"] for row in one_spelling(rows, [row.stratum for row in rows])] == ["billing"] * 3 + [
        "oos"
    ]


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("1,000 euros", ["1,000 euros"]),
        ('["a", "b"]', ["a", "b"]),
        ("['a', \"b's\"]", ["a", "b's"]),
        ("[]", []),
        ("[sic]", ["[sic]"]),
    ],
)
def test_accepted_answers_can_share_a_cell(cell, answers):
    [row] = read("a.csv", table(header=("Question", "Answer"), rows=[("q", cell)]), Questions())
    assert row.labels["answers"] == answers


def test_gold_ids_are_checked_against_the_corpus():
    shape = Questions(documents={"a.md", "it/b.md"})
    [row] = read("a.csv", "question,answer,gold ids\nq,x,a.md; it\\b.md\n", shape)
    assert row.labels["gold_ids"] == ["a.md", "it/b.md"]
    with pytest.raises(HonedError, match=r'row 2: the document "c\.md" is not in the corpus'):
        read("a.csv", "question,answer,gold_ids\nq,x,c.md\n", shape)


def test_beir_judgements_become_one_row_for_each_query():
    Path("queries.jsonl").write_text('{"_id": 1, "text": "first"}\n{"_id": "2", "text": "second"}\n')
    qrels = "query-id\tcorpus-id\tscore\n1\td1\t2\n2\td1\t0\n1\td2\t1\n"
    [row] = read("test.tsv", qrels, Queries(queries=Path("queries.jsonl")))
    assert (row.inputs, row.labels["grades"]) == ({"query": "first"}, {"d1": 2, "d2": 1})


def test_cells_take_the_types_of_a_users_signature():
    shape = Fields(inputs={"age": int, "tags": list[str]}, outputs={"team": Literal["it", "hr"], "urgent": bool})
    [row] = read("a.csv", 'Age,Tags,Team,Urgent,Note\n41,"[""x""]",HR,TRUE,007\n', shape)
    assert (row.inputs, row.labels) == ({"age": 41, "tags": ["x"]}, {"team": "hr", "urgent": True, "note": "007"})
    with pytest.raises(HonedError, match="row 2: \"team\" is 'sales'"):
        read("a.csv", "age,tags,team\n1,[],sales\n", shape)

"""Files as Excel, Windows and people save them, where a plain reading would give another result in silence."""

import datetime
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest

from honed import HonedError
from honed.app.serving.settings import read_settings
from honed.data.corpus import read_corpus
from honed.data.fields import Fields
from honed.data.shapes import Questions
from honed.experiments.experiment import read_experiment
from honed.tools.sql.database import Database

QA = ["question", "answer"]


def saved(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def workbook(*rows, name="a.xlsx", merged=(), **formats):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, form in formats.items():
        book.active[cell].number_format = form
    book.save(name)
    return Path(name)


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


def answers(path):
    return {row.inputs["question"]: row.labels["answers"] for row in Questions().read(path)}


def table(path):
    found = Database(path).query("SELECT * FROM a")
    return [list(found.columns), *found]


def experiment(more):
    text = f"name: a\nprogram: router\ndata: a.csv\n{more}\n"
    return read_experiment(saved("a.yaml", text))[0].found_from(Path())


def test_a_cell_that_is_merged_down_counts_in_each_of_its_rows():
    rows = [QA, [], ["a", "yes"], ["b"], ["c"]]
    assert answers(workbook(*rows, merged=["A1:A2", "B1:B2", "B3:B4"])) == {"a": ["yes"], "b": ["yes"], "c": []}
    two_rows = workbook([*QA, "Notes"], [None, None, "by", "on"], ["a", "b"], merged=["A1:A2", "B1:B2", "C1:D1"])
    assert answers(two_rows) == {"a": ["b"]}
    regions = workbook(["region", "n"], ["North", 1], [None, 2], merged=["A2:A3"])
    assert table(regions) == [["region", "n"], ["North", 1], ["North", 2]]


def test_a_merged_access_list_restricts_each_of_its_documents():
    path = workbook(["id", "text", "access"], [1, "pay", "hr"], [2, "bonus"], merged=["C2:C3"])
    assert [each.access for each in read_corpus(path).documents] == [("hr",), ("hr",)]


def test_a_sheet_of_restricted_answers_below_a_note_is_not_read_as_one_public_table():
    path = workbook(["Exported", "4 March"], [], [*QA, "Access"], ["Pay?", "Monthly", "hr"])
    assert [(each.text, each.access) for each in read_corpus(path).documents] == [("Monthly", ("hr",))]


@pytest.mark.parametrize("read", [answers, table, read_corpus])
def test_a_formula_with_no_saved_result_is_not_taken_for_a_blank(read):
    with pytest.raises(HonedError, match="row 2: a formula was saved with no result"):
        read(workbook([*QA, "id", "text", "access"], ["a", "=A1", 1, "pay", "hr"]))


def test_a_formula_with_no_result_may_stand_in_an_unused_column_but_never_for_an_access_list(caplog):
    assert answers(workbook([*QA, "length"], ["a", "b", "=LEN(A2)"], [None, None, "=LEN(A3)"])) == {"a": ["b"]}
    assert caplog.text.count("read as blank") == 1
    for heading in ("access", "allowedRoles"):
        with pytest.raises(HonedError, match="row 2: a formula was saved with no result"):
            read_corpus(workbook(["id", "text", heading], [1, "pay", "=A1"]))


def test_a_formula_gives_its_saved_result_and_a_report_is_read_without_those_that_have_none():
    assert answers(rewritten(workbook(QA, ["a", "=1+1"]), b"<v></v>", b"<v>2</v>")) == {"a": ["2"]}
    corpus = read_corpus(workbook(["item", "sum"], ["pens", "=1+1"]))
    assert "| pens |  |" in corpus.documents[0].text
    assert "saved with no result" in corpus.skipped[0].reason


def test_a_spreadsheet_error_is_no_label():
    with pytest.raises(HonedError, match='row 2: "answers" is the spreadsheet error #N/A'):
        answers(saved("a.csv", "question,answer\na,#N/A\n"))
    assert answers(saved("a.jsonl", '{"question": "a", "answer": "#N/A"}')) == {"a": ["#N/A"]}


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (12.5, '"$"#,##0.00', "12.50"),
        (0.125, "0%", "12.5%"),
        (0.07, "0.0%", "7.0%"),
        (1.005, "0.00", "1.005"),
        (datetime.time(9, 30), "h:mm", "09:30"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
        ("a_x000D_\nb", "@", "a\nb"),
    ],
)
def test_a_cell_reads_as_it_is_shown_but_is_never_rounded(value, form, shown):
    assert answers(workbook(QA, ["q", value], name="A.XLSM", B2=form)) == {"q": [shown]}


def test_a_sum_has_the_digits_that_excel_shows():
    assert answers(rewritten(workbook(QA, ["q", 0.25]), b"0.25", b"0.30000000000000004")) == {"q": ["0.3"]}


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.csv", 'question,answer\nq,"[“a, b”, “c”]"', {"q": ["a, b", "c"]}),
        ("a.csv", 'question,answer\nq,"[14 days, two weeks]"', {"q": ["14 days", "two weeks"]}),
        ("a.csv", 'question,answer\nq,"[NAME_1], see [1]"', {"q": ["[NAME_1], see [1]"]}),
        ("a.csv", "question,answer\nq,a\u200b\n\x1a", {"q": ["a"]}),
        ("a.tsv", 'question\tanswer\n"VPN" means?\t"a\n""b"" c"', {'"VPN" means?': ['a\n"b" c']}),
        ("a.json", json.dumps({"question": {0: "q", 1: "r"}, "answer": {0: "a", 1: None}}), {"q": ["a"], "r": []}),
        ("a.jsonl", '{"question": "q", "answer": 1}\n\ufeff{"question": "r", "answer": 2}', {"q": ["1"], "r": ["2"]}),
    ],
)
def test_typed_pasted_and_exported_rows_read_as_they_were_meant(name, text, read):
    assert answers(saved(name, text)) == read


def test_a_broken_list_is_not_taken_for_one_answer_and_roles_lose_their_brackets():
    with pytest.raises(HonedError, match="quotation mark out of place"):
        answers(saved("a.csv", 'question,answer\nq,"[""a"", ""b]"'))
    [row] = Questions().read(saved("a.csv", "question,answer,roles\nq,a,[hr]"))
    assert row.setting == {"roles": ["hr"]}


@pytest.mark.parametrize(
    ("kind", "cell", "mend"),
    [
        (int, "1.000", "as 1200"),
        (float, "NaN", "as 1234.5"),
        (float, "1,5", "as 1234.5"),
        (datetime.date, "04/03/2026", "as 2026-12-31"),
    ],
)
def test_a_number_or_date_that_could_be_misread_is_refused_with_the_form_to_use(kind, cell, mend):
    with pytest.raises(HonedError, match=f"row 2: .* {mend}"):
        Fields(inputs={"text": str, "x": kind}).read(saved("a.csv", f"text;x\na;{cell}\n"))


@pytest.mark.parametrize(
    "text",
    [
        "name;price;n\na;1,5;2\nb;-2,5;3\n",
        "sep=;\nname;price;n\na;1,5;2\nb;2,5-;3\n",
        "Sales, March\nExported:,2026-03-04\n\nname,price,n\na,1.5,2\nb,-2.5,3\n",
        "name,price,n\na,1.5,2\nb,-2.5,3\nTotal,-1,5\nUnaudited\n",
        "name,price,n\na,1.5,2\nb,-2.5,3\n\nSource: finance\n* In euros\n",
        "name,price,n\n\na,1.5,2\n\nb,-2.5,3\n\n",
    ],
)
def test_a_sheet_as_a_database_has_only_its_own_rows(text):
    assert table(saved("a.csv", text)) == [["name", "price", "n"], ["a", 1.5, 2], ["b", -2.5, 3]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("9,007,199,254,740,993", 2**53 + 1),
        ("-123.456.789.012.345.679,00 €", -123_456_789_012_345_679),
        ("123 456 789 012 345 678 901", "123 456 789 012 345 678 901"),
    ],
)
def test_a_long_whole_number_keeps_every_digit(cell, value):
    assert table(saved("a.csv", f"name;n\na;{cell}\n"))[1] == ["a", value]


def test_a_stored_number_keeps_its_decimals_whatever_the_other_columns_use():
    assert table(workbook(["kg", "typed"], [1.5, "2,5"], A2="0.000"))[1] == [1.5, 2.5]


def test_an_amount_that_is_merged_down_is_not_summed_for_each_of_its_rows():
    rows = ["order", "item", "total"], [1, "a", 30], [None, "b"]
    assert table(workbook(*rows, merged=["A2:A3"]))[1:] == [[1, "a", 30], [1, "b", None]]
    with pytest.raises(HonedError, match="row 3: 30 is merged"):
        table(workbook(*rows, merged=["C2:C3"]))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Name:,Age:\nAnn,3\n", [["name", "age"], ["Ann", 3]]),
        (",city\n0,Oslo\n", [["column_1", "city"], [0, "Oslo"]]),
        ("loss\n(12)\n5\n", [["loss"], [-12], [5]]),
    ],
)
def test_a_first_row_is_not_taken_for_headings_or_units(text, rows):
    assert table(saved("a.csv", text)) == rows


@pytest.mark.parametrize(
    ("text", "rows", "told"),
    [
        ("name,s|m\na,b|c\n", [["name", "s_m"], ["a", "b|c"]], 'row 1: cells are taken to be parted by ","'),
        ("city, land|n\nOslo, NO|3\n", [["city_land", "n"], ["Oslo, NO", 3]], "sep=,"),
        ("Sales, March\nx|n\na|1,5\nb|2,5\n", [["x", "n"], ["a", 1.5], ["b", 2.5]], ""),
        ("x,n\na,1\nTotal,1\nGrand total,1\n", [["x", "n"], ["a", 1]], 'row 4: "Grand total" is left out'),
        ("sep=|\na,b|n\nc,d|3\n", [["a_b", "n"], ["c,d", 3]], ""),
        (",,v\na,b,1\nc,d,2\n", [["column_1", "column_2", "v"], ["a", "b", 1], ["c", "d", 2]], ""),
        (",Sales\nland,2025\nNO,1\n", [["land", "2025"], ["NO", 1]], "row 2 is taken for the headings"),
        ("Prices\nname, n\na, 1\n", [["name", "n"], ["a", 1]], ""),
        ("firm,n\nBP,1\nTotal,5\n", [["firm", "n"], ["BP", 1], ["Total", 5]], 'row 3: "Total" is kept as data'),
        ("firm,n\na,1\nSubtotal,1\nb,2\nTotal,3\n", [["firm", "n"], ["a", 1], ["b", 2]], ""),
        ("firm,n\na,0.33\nb,0.33\nTotal,0.67\n", [["firm", "n"], ["a", 0.33], ["b", 0.33]], ""),
        ("x,n,mean\na,1,2\nb,1,4\nTotal,2,3\n", [["x", "n", "mean"], ["a", 1, 2], ["b", 1, 4]], "left out as totals"),
        ("x,n\na,1\nb,2\n\nBank of New York\n", [["x", "n"], ["a", 1], ["b", 2]], "row 5: left out as a note"),
        ("Due date,year to date\n45747,45747\n", [["due_date", "year_to_date"], ["2025-03-31", 45747]], "row 2: 45747"),
        ("paid,n\n2025-01-02,1\n45747.5,2\n", [["paid", "n"], ["2025-01-02", 1], ["2025-03-31 12:00:00", 2]], "row 3"),
    ],
)
def test_what_is_assumed_about_a_sheet_is_told_with_its_row(text, rows, told, caplog):
    assert table(saved("a.csv", text)) == rows
    assert told in caplog.text and bool(told) == bool(caplog.text)


def test_a_date_in_a_japanese_built_in_format_is_a_date():
    path = rewritten(workbook(QA, ["q", 45747], B2="mm-dd-yy"), b'numFmtId="14"', b'numFmtId="31"')
    assert answers(path) == {"q": ["2025-03-31"]}


@pytest.mark.parametrize(
    "below",
    [
        " hr\n\nPay",
        "\n\n- hr\n\nPay",
        "\nOnly the staff of the payroll team.\n\nPay",
        "\nAll members of the payroll team.\n-----\nPay",
        "\n\nThe editor checks each draft.\n\naccess: [hr\n-----\nPay",
    ],
)
def test_roles_below_a_rule_that_could_be_an_access_list_are_never_public(below):
    with pytest.raises(HonedError, match='delete the opening "-----"'):
        read_corpus(saved("a.md", f"-----\nRoles:{below}"))


def test_a_text_in_brackets_in_json_is_one_answer():
    texts = ["[Smith, 2020]", "['Tis the season]"]
    path = saved("a.json", json.dumps([{"question": each, "answer": each} for each in texts]))
    assert answers(path) == {each: [each] for each in texts}


def test_a_decimal_comma_is_not_taken_for_the_separator():
    assert table(saved("a.csv", "name;price\na;1,5\n")) == [["name", "price"], ["a", 1.5]]


def test_a_heading_that_spans_columns_is_left_for_the_headings_under_it():
    path = workbook(["Item", None, "Sales", None], ["id", "name", "spring", "autumn"], [1, "a", 2, 3])
    assert table(path) == [["id", "name", "spring", "autumn"], [1, "a", 2, 3]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name;n\na;1.200\nb;12\n", 'the point in "1.200" may mark thousands'),
        ("a.csv", "name,n\na,1\nb,2\n\ncity,people\nOslo,3\n", "row 5: a second table"),
        ("a.csv", "name,n\na,1\n\ncity,land,note\nOslo,NO,x\n", "row 4: it has more cells"),
        ("a.csv", "comment\nGood, fast\nBad\n", "row 2: .* one cell of a single column"),
        ("a.csv", "price\n2\n1,5\n2,5\n", "row 3: .* one cell of a single column"),
        ("a.xls", "", "Save it as XLSX"),
    ],
)
def test_a_sheet_that_would_make_a_wrong_table_is_refused(name, text, message):
    with pytest.raises(HonedError, match=message):
        table(saved(name, text))


def test_yaml_keeps_labels_and_numbers_as_they_were_typed():
    read = experiment("intents: {007: a, 1.10: b, no: c}\nseed: 010\nrules: 2026-01-01\ncorpus: a\\b\ninclude: c\\d")
    assert (list(read.intents), read.seed, read.rules) == (["007", "1.10", "no"], 10, "2026-01-01")
    assert (read.corpus, read.include) == ([Path("a/b")], ["c/d"])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("rules: “Be kind”", "line 4: curly quotes"),
        ("rules: Send them to #it-help", 'line 4: "#" starts a comment'),
        ("rules: Note: be kind", "line 4: .* put quotes around a value"),
        ("models:\n  – ollama/a", "line 5: an item of a list"),
        ("budget:\n\tminutes: 1", "line 5: .*it has a tab"),
        ("budget: {lm_calls: 2.000}", "may mark thousands"),
        ("budget: {minutes: 1:30}", "budget.minutes: Input should be a valid number"),
        ("columns: {text: 2026}", "Put quotes around it"),
        ('corpus: "docs\\new"', "a backslash is an escape"),
        ('corpus: "C:\\Users\\ann"', "line 4: .*a backslash in double quotes"),
        ("corpus: C:\\Users\\ann", "on a Windows drive"),
    ],
)
def test_a_slip_in_an_experiment_file_is_named(more, message):
    with pytest.raises(HonedError, match=message):
        experiment(more)


def test_curly_quotes_give_a_key_no_other_tenant():
    with pytest.raises(HonedError, match="line 1: curly quotes"):
        read_settings(saved("a.yaml", "keys: {key_env: KEY, user: ann, tenant: “acme”}"), hosts=[])


@pytest.mark.parametrize(
    "front",
    [
        "---\naccess: [hr, “tenant:acme”]\n---",
        "—\naccess:\xa0[hr, tenant:acme]\n—",
        "----\nroles: hr, tenant:acme\n----",
    ],
)
def test_an_access_list_that_went_through_a_word_processor_restricts_as_much(front):
    [document] = read_corpus(saved("a.md", f"{front}\nPay")).documents
    assert (document.access, document.text) == (("tenant:acme", "hr"), "Pay")


def test_what_windows_and_macos_leave_in_a_folder_is_passed_over():
    for name in ("A.MD", "desktop.ini", "Thumbs.db", "~$a.docx", "__MACOSX/a.md", "$RECYCLE.BIN/a.md"):
        saved(f"docs/{name}", "words")
    corpus = read_corpus(Path("docs"))
    assert ([each.id for each in corpus.documents], corpus.skipped, corpus.ignored) == (["A.MD"], [], {})

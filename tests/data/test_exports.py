import datetime
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from honed import HonedError
from honed.data.corpus import read_corpus


def read(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_corpus(Path())


def test_a_beir_corpus_keeps_its_ids_and_texts_as_they_are():
    rows = '{"_id": 7, "title": "T", "text": "a <b>b</b>\\nc"}\n{"_id": "8", "title": "", "text": "", "metadata": {}}'
    Path("queries.jsonl").write_text('{"_id": "q", "text": "why"}')
    documents = read("corpus.jsonl", rows).documents
    assert [(each.id, each.title, each.text) for each in documents] == [("7", "T", "a <b>b</b>\nc"), ("8", "", "")]


def test_a_help_centre_export_gives_text_fields_and_metadata():
    article = {"id": 36, "url": "https://x.example/api/36", "html_url": "https://x.example/36", "title": "Refunds"}
    article |= {"body": "<h2>When</h2><p>Within 14&nbsp;days.</p>", "updatedAt": "2026-03-04T10:00:00Z"}
    article |= {"created_at": "2020-01-01", "label_names": ["billing", "eu"], "type": "faq", "draft": False}
    (document,) = read("help.json", {"articles": [article], "users": [{"id": 1}], "count": 1}).documents
    assert (document.id, document.title, document.url) == ("36", "Refunds", "https://x.example/36")
    assert (document.text, document.date, document.source) == ("## When\n\nWithin 14 days.", "2026-03-04", "help.json")
    assert document.metadata["label_names"] == ["billing", "eu"]
    assert (document.metadata["type"], document.metadata["own_type"]) == (["json"], ["faq"])


def test_parquet_is_read_with_its_own_types():
    rows = [{"doc_id": 1, "content": "words", "date": datetime.date(2026, 3, 4), "tags": ["a"]}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    (document,) = read_corpus(Path("rows.parquet")).documents
    assert (document.id, document.date, document.metadata["tags"]) == ("1", "2026-03-04", ["a"])


@pytest.mark.parametrize(
    ("written", "dates"),
    [
        (["03/04/2026", "25/04/2026"], ["2026-04-03", "2026-04-25"]),
        (["3/4/26 10:00", "4/25/26 9:00"], ["2026-03-04", "2026-04-25"]),
        (["03.04.2026", "Mar 4, 2026"], ["2026-04-03", "2026-03-04"]),
        (["1772618400", "1772618400000", "46085", "20260304"], ["2026-03-04"] * 4),
        (["03/04/2026", "05/04/2026"], ["", ""]),
        (["March 2026", "2026-03-04"], ["", "2026-03-04"]),
    ],
)
def test_the_whole_column_decides_a_date_or_it_is_named(written, dates):
    corpus = read("a.csv", "ID;Body;Last Updated\n" + "".join(f"{n};words;{each}\n" for n, each in enumerate(written)))
    assert [document.date for document in corpus.documents] == dates
    assert [written[0] in each.reason for each in corpus.skipped] == [True] * ("" in dates)


def test_rows_with_no_id_keep_theirs_when_edited_or_moved():
    first = read("faq.csv", "Question,Answer,Link\nWhy?,Because.,\nHow?,So.,https://x.example/how\nWho?,Us.,")
    again = read("faq.csv", "Question,Answer,Link\nWho?,Them.,\nHow?,Thus.,https://x.example/how\nWhy?,Because.,")
    assert [(each.id, each.title) for each in first.documents] == [(each.id, each.title) for each in again.documents]
    assert [each.id[:8] for each in first.documents] == ["faq.csv#", "faq.csv#", "https://"]


def test_long_columns_join_the_text_and_empty_rows_are_named():
    corpus = read("a.csv", f"id,text,resolution\n1,Problem.,{'Restart it. ' * 20}\n2,,")
    assert corpus.documents[0].text.startswith("Problem.\n\nRestart it.")
    assert corpus.skipped[0].reason.startswith("Row 3: there is no text")


def test_other_tables_and_records_in_a_folder_are_one_document():
    read("fields.csv", "Our fields,\nField,Kind\nname,text\nage,number")
    texts = [each.text for each in read("plans.json", {"plans": [{"name": "Pro", "price": 9}]}).documents]
    assert texts == [
        "Our fields\n\n| Field | Kind |\n| name | text |\n| age | number |",
        "plans.name: Pro\nplans.price: 9",
    ]
    with pytest.raises(HonedError, match='no "text" column'):
        read_corpus(Path("plans.json"))


def test_rare_chinese_characters_in_utf_8_are_not_taken_for_windows_1252():
    Path("a.csv").write_bytes("Plan,Fee,Since\n骋核奸赌,1200.5,2026-03-25\nCafé,3,2026-04-02\n".encode())
    assert "| 骋核奸赌 |" in read_corpus(Path()).documents[0].text

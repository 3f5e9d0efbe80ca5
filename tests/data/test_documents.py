from pathlib import Path

import pytest

from honed import HonedError
from honed.data.documents import Document, read_corpus


def test_a_folder_gives_one_document_for_each_text_file(caplog):
    Path("docs/net").mkdir(parents=True)
    Path("docs/net/VPN.MD").write_bytes("# VPN\r\n\r\nUse port 443.".encode("utf-8-sig"))
    Path("docs/desk-hours.txt").write_bytes("Café opens at 8.".encode("cp1252"))
    Path("docs/wifi.md").write_text("---\ntitle: 'Wi-Fi'\nurl: https://help.example/wifi\n---\nJoin Guest.")
    Path("docs/.draft.md").write_text("hidden")
    Path("docs/scan.pdf").write_text("%PDF")
    assert read_corpus(Path("docs")) == [
        Document("desk-hours.txt", "desk hours", "Café opens at 8."),
        Document("net/VPN.MD", "VPN", "# VPN\n\nUse port 443."),
        Document("wifi.md", "Wi-Fi", "Join Guest.", "https://help.example/wifi"),
    ]
    assert "1 .pdf" in caplog.text


def test_a_beir_folder_stands_for_its_corpus_file():
    Path("corpus.jsonl").write_text('{"_id": 7, "title": "T", "text": "x"}\n{"_id": "8", "title": "", "text": ""}')
    assert read_corpus(Path()) == [Document("7", "T", "x"), Document("8", "", "")]


def test_two_documents_cannot_share_an_id():
    Path("corpus.jsonl").write_text('{"_id": "a", "text": "x"}\n{"_id": "a", "text": "y"}')
    with pytest.raises(HonedError, match='row 2: the id "a" is already used'):
        read_corpus(Path("corpus.jsonl"))


def test_an_empty_folder_is_no_corpus():
    with pytest.raises(HonedError, match="holds no text"):
        read_corpus(Path())

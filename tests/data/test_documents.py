"""Folders and roots: which files are read, under which ids, and what is said about the rest."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed import HonedError
from honed.data.corpus import Corpus, read_corpus
from honed.data.documents import from_json, to_json
from honed.data.parsers import formats, memory, workers


def write(files, root="docs"):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(root)


def stored(corpus):
    documents, remembered = json.loads(json.dumps([list(map(to_json, corpus.documents)), corpus.memory]))
    return Corpus(list(map(from_json, documents)), [], {}, remembered)


def ids(corpus):
    return [document.id for document in corpus.documents]


@pytest.fixture
def parsed(monkeypatch):
    names = []
    monkeypatch.setattr(workers, "parse", lambda path, *how: names.append(path.name) or formats.parse(path, *how))
    return names


def test_a_folder_gives_one_document_for_each_file():
    vpn = "# VPN\r\n\r\nUse port 443.".encode("utf-8-sig")
    corpus = read_corpus(write({"it/net/VPN.MD": vpn, "desk-hours.txt": "Café at 8.".encode("cp1252"), "a.png": "x"}))
    assert [(each.id, each.title, each.text) for each in corpus.documents] == [
        ("desk-hours.txt", "desk hours", "Café at 8."),
        ("it/net/VPN.MD", "VPN", "# VPN\n\nUse port 443."),
    ]
    assert corpus.documents[1].metadata == {"type": ["md"], "corpus": ["docs"], "folder": ["it", "it/net"]}
    assert (corpus.documents[1].source, corpus.documents[1].date) == ("it/net/VPN.MD", "")
    assert (corpus.skipped, corpus.ignored) == ([], {".png": 1})


def test_secrets_tooling_and_what_is_outside_the_folder_are_never_indexed():
    unread = (".env", "prod.env", "tls.pem", "id_rsa", "secrets.yaml", "~$a.docx", ".git/a.md", "node_modules/a.md")
    root = write(dict.fromkeys((*unread, "index/honed-index.json", "index/a.md", "kept.md"), "words"))
    outside = write({"far.md": "words"}, "outside").absolute()
    (root / "file.md").symlink_to(outside / "far.md")
    (root / "folder").symlink_to(outside)
    (root / "hidden.md").symlink_to(".env")
    (root / "loop").symlink_to(".")
    (root / "same.md").symlink_to("kept.md")
    corpus = read_corpus(root)
    assert ids(corpus) == ["kept.md", "same.md"]
    assert {"file.md", "folder", "secrets.yaml"} <= {each.file for each in corpus.skipped}


def test_an_unreadable_file_is_named_in_a_folder_and_an_error_alone():
    root = write({"good.md": "words", "bad.docx": "junk", "old.doc": "junk", "blank.txt": " \n"})
    assert [(each.file, each.reason.split(". ")[0]) for each in read_corpus(root).skipped] == [
        ("bad.docx", "It is damaged, or not a DOCX file"),
        ("blank.txt", "It holds no text"),
        ("old.doc", "This kind of file is not read"),
    ]
    with pytest.raises(HonedError, match=r"bad\.docx is damaged"):
        read_corpus(root / "bad.docx")


def test_an_empty_corpus_says_why():
    with pytest.raises(HonedError, match=r"(?s)docs holds no text.*old\.doc: .*DOCX.*1 \.png"):
        read_corpus(write({"old.doc": "junk", "a.png": "x"}))
    with pytest.raises(HonedError, match="nowhere does not exist"):
        read_corpus(Path("nowhere"))


def test_several_roots_prefix_files_and_leave_rows_alone():
    roots = [write({"leave.md": "a"}, "handbook"), write({"leave.md": "b", "faq.csv": "id,text\n7,c"}, "wiki")]
    assert ids(read_corpus(roots)) == ["7", "handbook/leave.md", "wiki/leave.md"]
    with pytest.raises(HonedError, match="is inside wiki"):
        read_corpus([*roots, Path("wiki/faq.csv")])


def test_two_documents_cannot_share_an_id():
    root = write({"a.csv": "id,text\n7,same", "b.csv": "id,text\n7,same"})
    assert ids(read_corpus(root)) == ["7"]
    with pytest.raises(HonedError, match=r'b\.csv, row 3: the id "7" is already used .*a\.csv, row 2'):
        read_corpus(write({"b.csv": "id,text\n8,x\n7,other"}))


@pytest.mark.parametrize("settled", [0, 10**12])
def test_only_changed_files_are_parsed_again(parsed, monkeypatch, settled):
    monkeypatch.setattr(memory, "_SETTLED_NS", settled)
    root = write({"a.md": "one", "b.md": "two", "bad.xml": "<"})
    first = read_corpus(root)
    parsed.clear()
    again = read_corpus(write({"b.md": "three"}), stored(first))
    assert parsed == ["b.md"]
    assert [each.text for each in again.documents] == ["one", "three"]
    assert again.skipped == first.skipped != []
    monkeypatch.setattr(memory, "VERSION", -1)
    read_corpus(root, stored(again))
    assert len(parsed) == 4


def test_an_edit_that_keeps_the_size_and_the_time_is_seen():
    path = write({"a.md": "one"}) / "a.md"
    first, before = read_corpus(path.parent), path.stat()
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_corpus(path.parent, stored(first)).documents[0].text == "two"


PAGES = [f"<p><a href=/>{menu}</a><h1>Page</h1><p>{text}" for menu in ("Home", "Start") for text in ("one", "two")]
EDITS = st.one_of(
    st.tuples(st.sampled_from(["a.html", "b.html", "c.html", "hr/d.html"]), st.sampled_from([None, *PAGES])),
    st.tuples(st.just("hr/e.md"), st.sampled_from([None, "", "one", "---\naccess: [pay, tenant:b]\n---\ntwo"])),
    st.tuples(st.sampled_from(["f.csv", "hr/g.csv"]), st.sampled_from([None, "id,text,n\n1,x,1", "id,text\n2,y\n1,x"])),
    st.tuples(st.just("access.yaml"), st.sampled_from([None, "hr/: [hr]", "'*': [tenant:a]"])),
)


@given(st.lists(st.lists(EDITS, min_size=1, max_size=6), min_size=2, max_size=5))
def test_reading_again_gives_what_a_first_read_would(rounds):
    def outcome(*arguments):
        try:
            return read_corpus(*arguments)
        except HonedError:
            return None

    root, earlier = write({"hr/kept.md": "words"}, tempfile.mkdtemp(dir=".")), None
    write(dict.fromkeys(("a.html", "b.html"), PAGES[0]), root)
    for edits in rounds:
        for name, content in edits:
            (root / name).unlink(missing_ok=True) if content is None else write({name: content}, root)
        again = outcome(root, earlier)
        assert again == outcome(root)
        earlier = stored(again) if again else earlier


def test_a_file_that_crashes_or_hangs_its_parser_is_named_and_the_rest_are_read(monkeypatch):
    faulty = """import os, time
from honed.data.parsers import formats, workers
faults = {"crash.txt": lambda: os._exit(9), "hang.txt": lambda: time.sleep(60)}
workers.parse = lambda path, *how: faults.get(path.name, lambda: formats.parse(path, *how))()
workers.main()"""
    monkeypatch.setattr(workers, "COMMAND", [sys.executable, "-c", faulty])
    monkeypatch.setattr(workers, "BYTES_A_WORKER", 1)
    monkeypatch.setattr(workers, "SECONDS_A_FILE", 2)
    corpus = read_corpus(write({"a.txt": "one", "crash.txt": "xxxx", "hang.txt": "xxxxx", "z.txt": "two"}))
    assert ids(corpus) == ["a.txt", "z.txt"]
    assert [each.reason.split(".")[0] for each in corpus.skipped] == [
        "It crashed its parser",
        "It was not read within 2 seconds",
    ]


def test_a_script_with_no_main_guard_runs_once_and_gets_the_same_documents():
    root = write({f"{number}.html": PAGES[number % 2] for number in range(4)})
    Path("script.py").write_text("""from honed.data.corpus import read_corpus
from honed.data.parsers import workers
workers.BYTES_A_WORKER = 1
print(ascii(read_corpus("docs").documents))""")
    printed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
    assert printed == f"{read_corpus(root).documents!a}\n"

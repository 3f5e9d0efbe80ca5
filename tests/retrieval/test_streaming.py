"""Indexing a corpus that is too large to hold, with the limits lowered until a few documents are that large."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import bm25s
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import honed
from honed.core.run import Caller
from honed.data import corpus, stored, text
from honed.data.access import allows
from honed.data.documents import Document
from honed.data.parsers.formats import parse
from honed.data.scratch import Scratch
from honed.models import encoding
from honed.retrieval import arrays, dense, lexical, snapshot
from honed.retrieval.catalog import Catalog
from honed.retrieval.library import Library
from honed.retrieval.terms import terms


class StandIn:
    default, revision, context = encoding.Encoder.default, "stand-in", 256
    embedded: ClassVar = []

    def __init__(self, *_):
        self.entry = encoding.encoder_entry(None, Path())

    def token_starts(self, text):
        return list(range(0, len(text), 4))

    def tuned(self, _):
        return self

    def encode(self, texts, kind="query"):
        self.embedded.extend(texts if kind == "document" else ())
        return np.array([np.random.default_rng(zlib.crc32(each.encode())).random(8, "f") for each in texts])


def stream(patch, rows=2, embedded=2, postings=5, files=2):
    patch.setattr(stored, "LARGE", 1)
    patch.setattr(arrays, "BLOCK", rows)
    patch.setattr(dense, "BLOCK", embedded)
    patch.setattr(lexical, "POSTINGS_AT_ONCE", postings)
    patch.setattr(corpus, "GROUP_FILES", files)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(encoding, "Encoder", StandIn)
    StandIn.embedded.clear()


def write(files, folder="docs"):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(content, encoding="utf-8")
    return folder


def built(*arguments, **recipe):
    [folder] = honed.index(*arguments, **recipe).folders
    return json.loads((folder / "honed-index.json").read_text())["snapshot"]


def holding(words, folder):
    return [each for each in Path(folder).rglob("*") if each.is_file() and words in each.read_bytes()]


def pages(edition):
    return {f"{n}.md": f"Page {n} is in its {edition} edition." for n in range(8)}


# Where a build is killed, before which call of that, and the files and chunks that are then left to do.
KILLS = {
    "data.corpus.parse_all": (3, 4, 8),
    "retrieval.rows.terms": (5, 0, 8),
    "retrieval.dense.finite": (3, 0, 4),
    "retrieval.dense.index_vectors": (1, 0, 0),
    "retrieval.shelf.publish": (1, 0, 0),
    "retrieval.shelf.write_bytes": (1, 0, 0),
    "retrieval.shelf._remove": (1, 0, 0),
}


def killed_build(place):
    module, _, name = f"honed.{place}".rpartition(".")
    work, calls = getattr(import_module(module), name), iter(range(1, 100))

    def dying(*arguments):
        return os.kill(os.getpid(), signal.SIGKILL) if next(calls) == KILLS[place][0] else work(*arguments)

    setattr(import_module(module), name, dying)
    honed.index("docs", place)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs SIGKILL")
def test_a_killed_build_goes_on_where_it_was_and_the_old_index_serves_until_then(monkeypatch):
    built(write({**pages("first"), "gone.md": "A withdrawn page."}), "old")
    Path("docs/gone.md").unlink()
    whole = built(write(pages("second")), "whole")
    for place in KILLS:
        shutil.copytree("old", place)
    subprocess.run([sys.executable, __file__], check=True)

    stream(monkeypatch)
    parsed, parse_all = [], corpus.parse_all
    monkeypatch.setattr(corpus, "parse_all", lambda files: parsed.extend(files) or parse_all(files))
    for place, (_, files, chunks) in KILLS.items():
        editions = [hit.text.split()[-2] for hit in honed.open_index(place)(query="page", k=20).hits]
        assert sorted(editions) == (["second"] * 8 if place.endswith("_remove") else ["first"] * 8 + ["withdrawn"])
        parsed.clear(), StandIn.embedded.clear()
        assert (built("docs", place), len(parsed), len(StandIn.embedded)) == (whole, files, chunks), place
        assert {each.name for each in Path(place).iterdir()} == {each.name for each in Path("whole").iterdir()}
        assert not holding(b"withdrawn", place)


def interrupted(patch, build):
    """It stops with every chunk embedded."""
    with patch.context() as inner, pytest.raises(ZeroDivisionError):
        inner.setattr(dense, "index_vectors", lambda *_: 1 / 0)
        build()
    StandIn.embedded.clear()


def test_documents_that_change_before_the_resume_are_read_again_and_leave_no_text(monkeypatch):
    stream(monkeypatch)
    interrupted(monkeypatch, lambda: built(write({**pages("first"), "0 gone.md": "A withdrawn page."}), "ix"))
    Path("docs/0 gone.md").unlink()
    resumed = built(write({"3.md": "Rewritten.", "access.yaml": "5.md: [hr]"}), "ix")
    assert StandIn.embedded == ["3\nRewritten."] and not holding(b"withdrawn", "ix")
    assert resumed == built("docs", "whole")


def test_a_resumed_build_asks_no_writer_and_cuts_by_meaning_no_second_time(monkeypatch, server):
    server.answer = lambda call: '{"question": "What is it?"}'
    recipe = {"chunker": "semantic", "chunk_tokens": 16, "questions": True, "writer": server.entry()}
    interrupted(monkeypatch, lambda: built(write({"a.md": " ".join(pages("first").values())}), "ix", **recipe))
    calls, resumed = len(server.calls), built("docs", "ix", **recipe)
    assert calls > 1 and (len(server.calls), StandIn.embedded) == (calls, [])
    assert resumed == built("docs", "whole", **recipe)


def test_an_update_deletes_what_an_interrupted_compile_had_begun_on_other_documents(monkeypatch):
    docs = [Path(write(pages("first")))]
    library = Library("x", corpus.read_corpus(docs), docs, encoders=[StandIn().entry])
    interrupted(monkeypatch, lambda: library.snapshot(library.first))
    built("docs", "ix")
    assert list(Path(".honed/indexes/tried").iterdir())
    built(write(pages("second")), "ix")
    assert not list(Path(".honed/indexes/tried").iterdir())


TEXTS = st.lists(st.sampled_from(["vpn", "ports.", "the", "Café", "ERR-4", "\n\n## Pay\n\n", "狂人"]), max_size=25)
TEXTS = TEXTS.map(" ".join)
ROWS = st.lists(st.fixed_dictionaries({"text": TEXTS}, optional={"access": st.just("hr"), "tags": TEXTS}), max_size=4)
FILES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["a.md", "B.txt", "hr/c.md"], TEXTS),
        **{f"{n}.html": TEXTS.map("<p><a href=/>Home</a><h1>Page</h1><p>{}".format) for n in range(4)},
        "rows.jsonl": ROWS.map(lambda rows: "\n".join(map(json.dumps, rows))),
        "access.yaml": st.just("'*': [staff]"),
    },
)
SIZES = st.tuples(*[st.integers(1, 9)] * 4)


@settings(max_examples=10)
@given(FILES, FILES, SIZES)
def test_streaming_in_blocks_of_any_size_builds_and_updates_to_the_same_index(first, edits, sizes):
    root = Path(tempfile.mkdtemp(dir="."))
    for step, files in enumerate([{"kept.md": "Words.", **first}, edits]):
        whole = built(write(files, root / "docs"), root / f"whole{step}", chunk_tokens=16)
        with pytest.MonkeyPatch.context() as patch:
            stream(patch, *sizes)
            assert built(root / "docs", root / "streamed", chunk_tokens=16) == whole


@settings(max_examples=20)
@given(st.lists(TEXTS.map(terms), min_size=1, max_size=12), st.integers(1, 40))
def test_scores_from_postings_merged_on_disk_are_those_of_bm25s(rows, at_once):
    folder, rival = Path(tempfile.mkdtemp(dir=".")), bm25s.BM25()
    rival.index([each or [""] for each in rows], create_empty_token=False, show_progress=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lexical, "POSTINGS_AT_ONCE", at_once)
        writer = lexical.LexicalWriter(folder, None)
        [writer.add(each) for each in rows]
        writer.finish()
    ours, asked = lexical.Lexical(folder), terms("VPN ports in a cafe, unheard of")
    assert ours.scores(ours.ids(asked)) == pytest.approx(rival.get_scores(asked))


@given(st.lists(st.integers(0, 4), max_size=600), st.integers(1, 6), st.integers(1, 5))
def test_the_best_allowed_matches_are_found_from_a_sample_of_the_scores(scores, count, step):
    scores, allowed = np.array(scores, np.float32), np.arange(len(scores)) % step == 0
    found = snapshot._best(scores, count, allowed if step > 1 else None)
    assert allowed[found].all()
    assert sorted(scores[found]) == sorted(scores[allowed & (scores > 0)])[-count:]


NAMES = st.sampled_from(["hr", "it", "user:ann", "user:None", "tenant:a", "tenant:b"])


@given(st.lists(st.lists(NAMES, max_size=3), min_size=1), st.sets(NAMES), st.sampled_from([None, "ann"]), st.booleans())
def test_the_catalog_shows_a_caller_exactly_the_documents_whose_lists_admit_them(lists, roles, user, tenant):
    caller = Caller(user=user, roles=frozenset(roles), tenant="a" if tenant else None)
    catalog = Catalog.of(Document(str(n), "", "", access=tuple(each)) for n, each in enumerate(lists))
    assert catalog.visible(caller).tolist() == [allows(each, caller) for each in lists]


def test_ids_that_differ_only_in_case_are_other_documents_and_one_filter():
    catalog = Catalog.of(Document(each, "", "") for each in ("b", "Straße", "A", "a"))
    assert dict(catalog.numbers) == {"b": 0, "Straße": 1, "A": 2, "a": 3} and "B" not in catalog.numbers
    assert catalog.having("id", ["a", "STRASSE"]).tolist() == [False, True, True, True]


def test_a_large_index_is_opened_unread_but_not_with_a_file_cut_short_or_other_access_lists(monkeypatch):
    monkeypatch.setattr(snapshot, "CHECKED_UP_TO", 0)
    folder = Path("ix", built(write({**pages("first"), "access.yaml": "7.md: [hr]"}), "ix"))

    def damage(name, change):
        (folder / name).write_bytes(change((folder / name).read_bytes()))

    damage("documents.jsonl", lambda data: data.replace(b"first", b"worst"))
    assert "worst" in honed.open_index("ix")(query="page").hits[0].text
    for name, change in {"vectors.npy": lambda b: b[:-4], "catalog/access.npy": lambda b: b[:-4] + bytes(4)}.items():
        built("docs", "ix")
        assert "first" in honed.open_index("ix")(query="page").hits[0].text
        damage(name, change)
        with pytest.raises(honed.HonedError, match="is damaged"):
            honed.open_index("ix")


EXPORT = [
    {"ID": 1, "Body": "Café hours.", "metadata": {"Updated": "03/04/2026", "access": ["hr"]}},
    {"ID": 2, "Body": "", "updated": "25/04/2026"},
    {"Title": "No id", "Body": "<p>Ports.</p>", "updated": "26/04/2026"},
]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_large_export_is_read_by_lines_as_it_would_be_whole(monkeypatch, saved_as):
    path = Path("rows.jsonl")
    path.write_bytes("\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in EXPORT).encode(saved_as))
    whole = corpus.read_corpus(path)
    assert [each.date for each in whole.documents] == ["2026-04-03", "2026-04-26"] and whole.skipped
    stream(monkeypatch)
    if saved_as != "utf-16":
        monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    assert corpus.read_corpus(path) == whole


@pytest.mark.parametrize(
    ("line", "problem"),
    [(b'{"text": ', "not valid JSON"), (b"[1]", "one JSON object"), (b'{"text": "caf\xe9"}', "not UTF-8")],
)
def test_a_bad_line_of_a_large_export_is_named(monkeypatch, line, problem):
    stream(monkeypatch)
    Path("rows.jsonl").write_bytes(b'{"text": "Fine."}\n\n' + line)
    assert "line 3: " in (failed := parse(Path("rows.jsonl"), alone=True).failed) and problem in failed


def test_an_image_that_a_large_export_shows_is_restricted_and_keeps_its_pixels_on_disk(monkeypatch):
    write({"rows.jsonl": json.dumps({"text": "See step.png. " + "Words. " * 15_000, "access": "hr"})})
    Image.linear_gradient("L").resize((500, 400)).rotate(9).save("docs/step.png")
    whole = corpus.read_corpus(Path("docs"), photos=True).documents
    stream(monkeypatch)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100_000)
    image = corpus.read_corpus(Path("docs"), photos=True, room=Scratch).documents[-1]
    assert (image.access, image.pictures[0].pixels) == (("hr",), whole[-1].pictures[0].pixels)


if __name__ == "__main__":
    encoding.Encoder = StandIn
    stream(pytest.MonkeyPatch())
    import_module("honed.experiments.indexing")
    for each in KILLS:
        if not (child := os.fork()):
            killed_build(each)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, each

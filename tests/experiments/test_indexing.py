import json
import shutil
import threading
from pathlib import Path

import pytest

import honed
from honed import HonedError
from honed.data.corpus import read_corpus
from honed.models.embedded.encoders import Encoder
from honed.retrieval.library import Library
from honed.retrieval.shelf import Shelf

from support import READER, cli

PAGES = {
    "vpn.md": "# VPN\n\nThe VPN uses port 443.",
    "pets.txt": "Dogs may visit on Fridays.",
    "hr/pay.md": "# Pay\n\nSalaries are paid on the 25th.",
}


def write(pages=PAGES, folder="docs"):
    for name, text in pages.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text, encoding="utf-8")
    return folder


def best(program, query):
    return next(iter(program(query=query).hits), None)


def test_index_then_search_names_a_skipped_file_and_where_each_hit_stands():
    write({**PAGES, "broken.pdf": "%PDF-1.4 not really"})
    shown = cli("index", "docs", "--out", "ix").stdout
    assert "Skipped broken.pdf" in shown and "Indexed 3 documents" in shown and "1 file skipped" in shown
    assert cli("search", "ix", "which port?", "-k", 1).stdout.split()[:2] == ["1.00", "vpn.md"]
    hits = json.loads(cli("search", "ix", "which port?", "--where", "folder=hr", "--json").stdout)["hits"]
    assert [(each["doc_id"], each["source"], each["start"]) for each in hits] == [("hr/pay.md", "hr/pay.md", 0)]
    assert cli("search", "ix", "the of").stdout.strip() == "(Nothing matches.)"


def test_only_what_changed_is_embedded_and_the_result_is_that_of_a_fresh_build():
    honed.index(write(), "ix")
    write({"vpn.md": "# VPN\n\nThe VPN uses port 8443.", "new.md": "Parking is free."})
    Path("docs/pets.txt").unlink()
    again = honed.index("docs", "ix")
    assert (again.added, again.changed, again.deleted, again.embedded) == (1, 1, 1, 2)
    assert honed.index("docs", "ix").embedded == 0
    honed.index("docs", "fresh")
    [updated], [fresh] = (list(Path(each).glob("*/index.json")) for each in ("ix", "fresh"))
    assert updated.parent.name == fresh.parent.name
    assert not any(b"Fridays" in each.read_bytes() for each in Path("ix").rglob("*") if each.is_file())


def test_readers_meet_no_error_and_no_mixture_while_the_index_is_swapped():
    honed.index(write({"a.md": "Alpha has version 0.", "b.md": "Beta has version 0."}), "ix")
    search, done, seen = honed.open_index("ix"), threading.Event(), []

    def read():
        while not done.is_set():
            try:
                seen.append({hit.text[-2] for hit in search(query="version").hits})
            except Exception as error:
                seen.append(error)

    readers = [threading.Thread(target=read) for _ in range(2)]
    [each.start() for each in readers]
    try:
        for n in range(1, 5):
            honed.index(write({"a.md": f"Alpha has version {n}.", "b.md": f"Beta has version {n}."}), "ix")
            assert best(search, "version").text.endswith(f"{n}.")
    finally:
        done.set()
        [each.join() for each in readers]
    assert seen and all(isinstance(each, set) and len(each) == 1 for each in seen)


def test_a_failed_update_leaves_the_index_as_it_was(monkeypatch):
    honed.index(write(), "ix")
    write({"vpn.md": "The VPN is gone."})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr("honed.retrieval.building.write_gallery", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
        honed.index("docs", "ix")
    assert "443" in best(honed.open_index("ix"), "VPN").text


def test_a_new_access_rule_takes_effect_in_a_running_program_with_nothing_embedded():
    honed.index(write(), "ix")
    search = honed.open_index("ix")
    assert best(search, "salaries").doc_id == "hr/pay.md"
    write({"access.yaml": "hr/: [hr]"})
    result = honed.index("docs", "ix")
    assert (result.restricted, result.changed, result.embedded) == (1, 1, 0)
    assert best(search, "salaries").doc_id != "hr/pay.md"
    assert "hr/pay.md" in cli("search", "ix", "salaries", "--role", "hr").stdout


def test_several_corpora_are_searched_as_one():
    Path("faq.csv").write_text("id,title,url,body\n7,Parking,https://help.example/7,Parking is free after six.\n")
    honed.index([write(), "faq.csv"], "ix")
    search = honed.open_index("ix")
    assert (best(search, "parking").url, best(search, "VPN").doc_id) == ("https://help.example/7", "docs/vpn.md")


def test_settings_stay_with_an_index_until_others_are_given():
    honed.index(write(), "ix", chunker="fixed", chunk_tokens=32)
    assert honed.index("docs", "ix", prefix="none").settings == {
        "encoder": Encoder.default,
        "chunker": "fixed",
        "chunk_tokens": 32,
        "prefix": "none",
        "questions": False,
        "child_tokens": 0,
        "graph": "none",
        "tree": "none",
    }


def test_a_model_writes_prefixes_and_questions_once_for_each_chunk(server):
    def answer(call):
        said = "Canine guests" if "Dogs" in call.last else "Other matters"
        return json.dumps({"summary": said} if "summary" in call.text else {"question": f"Zebra {said}?"})

    server.answer = answer
    result = honed.index(write(), "ix", prefix="written", questions=True, writer=server.entry())
    assert (result.chunks, len(server.calls)) == (6, 6)
    search = honed.open_index("ix")
    search.dense_weight.value = 0
    assert [(hit.doc_id, hit.text) for hit in search(query="canine").hits] == [("pets.txt", PAGES["pets.txt"])]
    assert len(search(query="zebra").hits) == 3
    honed.index(write({"vpn.md": "The VPN is gone."}), "ix")
    assert len(server.calls) == 8


def test_a_real_model_indexes_a_passage_by_its_question():
    result = honed.index(write(), "ix", questions=True, writer=READER)
    assert result.chunks == 6 and best(honed.open_index("ix"), "When can dogs come?").doc_id == "pets.txt"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["index", "docs"], "Give --out DIR"),
        (["index", "empty", "--out", "ix"], "holds no text"),
        (["index", "missing", "--out", "ix"], "does not exist"),
        (["index", "docs", "--out", "docs"], "is not an index"),
        (["index", "docs", "--out", "ix", "--chunker", "words"], "chunker: Input should be"),
        (["index", "twice.csv", "--out", "ix"], 'the id "1" is already used'),
        (["search", "docs", "port"], "There is no index in"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, problem):
    write(), Path("empty").mkdir(), Path("twice.csv").write_text("id,text\n1,One thing.\n1,Another thing.\n")
    result = cli(*arguments)
    assert result.exit_code == 1 and problem in " ".join(result.stderr.split())
    assert not Path("ix").exists()


def test_a_damaged_index_is_refused_and_indexing_again_mends_it():
    honed.index(write(), "ix")
    next(Path("ix").glob("*/vectors.npy")).write_bytes(b"")
    with pytest.raises(HonedError, match="is damaged"):
        honed.open_index("ix")
    honed.index("docs", "ix")
    assert best(honed.open_index("ix"), "VPN").doc_id == "vpn.md"


def compiled(**changes):
    Path("q.csv").write_text("query,gold_quotes\n" + "".join(f"vpn port {n},uses port\n" for n in range(8)))
    return honed.compile(
        {"name": "f", "program": "search", "corpus": write(), "data": "q.csv", "optimizer": "none", **changes}
    )


def test_a_compiled_program_and_its_export_take_new_documents_with_no_compile(store):
    result = compiled()
    program = honed.load(result.ref)
    cli("export", result.ref, "out")
    exported = honed.load("out")
    write({"vpn.md": "The VPN uses port 8443."})
    assert honed.index("docs", "apart").stale == ["f"] and "8443" not in best(program, "VPN").text
    assert cli("index", "docs").exit_code == 0
    assert "8443" in best(program, "VPN").text and "8443" not in best(exported, "VPN").text
    honed.index("docs", "out")
    assert "8443" in best(exported, "VPN").text
    with pytest.raises(HonedError, match="keeps the settings of its index"):
        honed.index("docs", "out", chunker="fixed")


def test_an_index_built_another_way_is_refused_by_a_program(store):
    cli("export", compiled().ref, "out")
    honed.index("docs", "other", chunker="fixed")
    Path("out/index").rename("old"), Path("other").rename("out/index")
    with pytest.raises(HonedError, match="built with another chunker"):
        honed.load("out")


def test_init_drafts_questions_that_compile_and_are_marked_model_labelled(store):
    facts = [("Mara", "Lisbon", 1987), ("Ivo", "Tartu", 1991), ("Noor", "Leiden", 2003), ("Kofi", "Accra", 1975)]
    pages = {
        f"{who}.md": f"{who} opened the first bakery of the company in the city of {city}. "
        f"The large oven that {who} still uses was bought in the year {year}."
        for who, city, year in facts
    }
    write({**pages, "secret.md": "---\naccess: [hr]\n---\nThe director of the company is paid ninety crowns a day."})
    assert "model-labelled" in cli("init", "docs", "--questions", 8, "--model", READER).stdout
    sheet = Path("docs-questions.csv").read_text(encoding="utf-8-sig")
    assert sheet.count(',"model"\n') >= 4 and "crowns" not in sheet
    assert cli("init", "docs").exit_code == 1 and Path("docs-questions.csv").read_text(encoding="utf-8-sig") == sheet
    Path("docs.yaml").write_text(Path("docs.yaml").read_text() + f"optimizer: none\nmodels: [{READER}]\n")
    assert any("model-labelled" in note for note in honed.compile("docs.yaml").notes)


def test_a_slip_in_the_path_replaces_nothing_and_opens_nothing():
    honed.index(write({**PAGES, "access.yaml": "hr/: [hr]"}), "ix")
    with pytest.raises(HonedError, match="lies above the corpus"):
        honed.index("docs/hr", "elsewhere")
    with pytest.raises(HonedError, match="3 of its 3 documents would be deleted"):
        honed.index(write({"a.md": "Other things."}, "other"), "ix")
    write({"index.json": "{}"}, "ix/notes")
    assert honed.index("other", "ix", replace=True).deleted == 3 and Path("ix/notes/index.json").exists()
    Path("docs/access.yaml").rename("docs/access.yaml.txt")
    with pytest.raises(HonedError, match="would restrict nothing"):
        honed.index("docs", "again")


def test_every_index_of_the_files_is_updated_in_a_moved_project_though_one_cannot_be(store, server, monkeypatch):
    server.answer = lambda call: '{"summary": "Things."}'
    compiled(name="w", index={"prefix": "written"}, models=[server.entry(retries=0)])
    refs = [compiled().ref, compiled(corpus=["docs", write({"a.md": "Other things."}, "other")]).ref]
    server.stop()
    shutil.copytree(".", "../moved" + Path.cwd().name)
    monkeypatch.chdir("../moved" + Path.cwd().name)
    write({"hr/pay.md": "Wages are paid weekly."})
    with pytest.raises(HonedError, match=r"An index of w still has the old.*The other 2 are up to date"):
        honed.index("docs/hr")
    assert ["weekly" in best(honed.load(ref), "wages salaries").text for ref in refs] == [True, True]


def test_a_compile_of_a_copy_with_other_documents_leaves_the_first_alone(store):
    first = compiled().ref
    compiled(corpus=write({"vpn.md": "This VPN uses port 1."}, "trial/docs"))
    assert "443" in best(honed.load(first), "VPN").text


def tried(*paths, **knobs):
    """A library and its snapshot, as a compile has them before it publishes."""
    library = Library("f", read_corpus([*map(Path, paths)]), [*map(Path, paths)])
    return library, library.snapshot(library.first | knobs)


def published(*paths, **knobs):
    library, snapshot = tried(*paths, **knobs)
    library.publish(snapshot)
    return Shelf.of(snapshot.recipe).folder


def test_a_corpus_that_is_a_link_keeps_its_ids_and_follows_the_link():
    Path("docs").symlink_to(write(folder="v1"))
    search = honed.open_index(published("docs", write({"a.md": "Other things."}, "other")))
    assert honed.index("docs").deleted == 0
    Path("docs").unlink(), Path("docs").symlink_to(write({"vpn.md": "The VPN uses port 1."}, "v2"))
    honed.index("docs")
    assert (best(search, "VPN").doc_id, best(search, "VPN").text) == ("docs/vpn.md", "The VPN uses port 1.")


def test_an_update_mends_a_damaged_index_though_another_cannot_be_written():
    unwritable, damaged = sorted(published(write(), chunker=each) for each in ("fixed", "sentence"))
    search = honed.open_index(damaged)
    (unwritable / "reading.json").unlink(), (unwritable / "reading.json").mkdir()
    next(damaged.glob("*/index.json")).unlink(), Path("docs/pets.txt").unlink()
    with pytest.raises(HonedError, match="The other 1 are up to date"):
        honed.index("docs")
    assert best(search, "dogs").doc_id != "pets.txt"


def test_any_update_deletes_what_a_compile_tried_on_withdrawn_documents():
    tried(write())
    Path("docs/pets.txt").unlink()
    honed.index("docs", "ix")
    assert not Shelf.in_project(tried=True)

import json
import re
import shutil
from pathlib import Path

import dspy
import pytest

import honed
from honed import HonedError
from honed.core.run import Event
from honed.data.corpus import Corpus
from honed.data.documents import Document
from honed.data.rows import Row
from honed.experiments.corpora import marked
from honed.experiments.references import open_bundle
from honed.models.embedded.encoders import Encoder
from honed.optimizers.demos import demo_of
from honed.retrieval.library import Library
from honed.signatures.values import Hit

ANIMALS = [
    "ant",
    "bee",
    "cat",
    "dog",
    "eel",
    "fox",
    "gnu",
    "hen",
    "jay",
    "koi",
    "owl",
    "pig",
    "ram",
    "yak",
    "elk",
    "emu",
]


def rooms(server, restricted=(), **changes):
    """A model that can read a room's code only when it has demos."""
    Path("docs").mkdir(exist_ok=True)
    rows = []
    for n, name in enumerate(ANIMALS):
        front = "---\naccess: [staff]\n---\n" * (name in restricted)
        Path(f"docs/{name}.md").write_text(f"{front}The code of the {name} room is {700 + n}.")
        roles = ["staff"] * (name in restricted)
        asked = (f"What is the code of the {name} room?", f"Code for the {name} room?", f"The {name} room: which code?")
        rows += [
            {"question": each, "answer": str(700 + n), "gold_ids": [f"{name}.md"], "roles": roles} for each in asked
        ]
    Path("q.json").write_text(json.dumps(rows))

    def answer(call):
        name = re.findall(r"(\w+) room", call.last)[-1:]
        code = name and len(call.body["messages"]) > 2 and re.search(rf"{name[0]} room is (\d+)", call.last)
        return json.dumps({"answer": code[1] if code else "dunno"})

    server.answer = answer
    return {"name": "r", "program": "rag", "corpus": "docs", "data": "q.json", "models": [server.entry()], **changes}


@pytest.mark.parametrize("settings", [{"tune": "demos"}, {"optimizer": "bootstrap", "teacher": None}])
def test_a_restricted_passage_never_reaches_another_callers_prompt(server, store, settings):
    hidden = ANIMALS[::2]
    experiment = rooms(server, hidden, **settings)
    if "optimizer" in settings:
        able = server.answer
        server.answer = lambda call: able(
            type(call)(call.path, {}, {**call.body, "messages": [{}, *call.body["messages"]]})
        )
    program = honed.load(honed.compile(experiment).ref)
    assert program.answer.demos
    server.calls.clear()
    for name in ANIMALS:
        program(question=f"What is the code of the {name} room?")
    assert server.calls and not any(f"{name} room is" in call.text for name in hidden for call in server.calls)
    with honed.caller(roles="staff"):
        assert program(question="What is the code of the ant room?").answer == "700"


def test_a_running_program_drops_a_demo_when_its_document_becomes_restricted(server, store):
    result = honed.compile(rooms(server, tune="demos"))
    program, quoted = honed.load(result.ref), open_bundle(result.ref).spec.predictors["answer"].demos[0].documents[0]
    Path("docs/access.yaml").write_text(f"{quoted}: [staff]")
    honed.index("docs")
    program(question="What is the code of the cat room, or the dog room?")
    assert f"{quoted[:-3]} room is" not in server.calls[-1].text


def test_an_optimizer_that_writes_rows_into_prompts_is_refused_for_restricted_rows(server):
    with pytest.raises(HonedError, match="everyone's prompt"):
        honed.compile(rooms(server, ANIMALS[3:], optimizer="mipro"))


def test_labels_inside_the_corpus_are_refused(server):
    experiment = rooms(server, data="docs/q.csv")
    Path("docs/q.csv").write_text("question,answer\nThe ant room?,700\n")
    with pytest.raises(HonedError, match="lies inside the corpus"):
        honed.compile(experiment)


def test_a_gold_quote_that_is_not_in_the_corpus_is_named(server):
    experiment = rooms(server, data="q.csv")
    Path("q.csv").write_text("question,answer,gold_quote\nA?,700,the code of the ANT room\nB?,1,no such words\n")
    with pytest.raises(HonedError, match='row 3: the quote "no such words"'):
        honed.compile(experiment)


def test_the_compiler_picks_an_index_setting_and_the_loaded_program_searches_that_index(store):
    Path("docs").mkdir()
    for name in ANIMALS:
        Path(f"docs/{name}.md").write_text(f"---\ntitle: {name}\n---\nIt is fed twice a day.")
    asked = [f"{how} {name},{name}.md\n" for name in ANIMALS for how in ("feeding the", "meals for a")]
    Path("q.csv").write_text("query,gold_ids\n" + "".join(asked))
    index = {"prefix": ["none", "title"], "chunker": "sentence", "chunk_tokens": 64}
    result = honed.compile({"name": "s", "program": "search", "corpus": "docs", "data": "q.csv", "index": index})
    assert "index.prefix: none -> title" in result.changes and result.compiled.score == 100
    assert honed.load(result.ref)(query="feeding the yak").hits[0].doc_id == "yak.md"
    assert result.diagnosis.scores["map"] == 100


def test_a_large_corpus_gets_fewer_alternatives_and_a_foreign_one_the_multilingual_encoder():
    def choices(text, count):
        return Library("x", Corpus([Document(str(n), "", text) for n in range(count)]), minutes=1).choices

    english, german = "This is what we have. " * 50, "Das ist nicht das, was wir mit den Kindern wollen. " * 20
    assert len(choices(english, 5)["chunker"]) == 5 and len(choices(english, 2000)["chunker"]) == 1
    assert choices(english, 5)["encoder"] == [Encoder.default]
    assert choices(german, 5)["encoder"] == [Encoder.multilingual, Encoder.default]


def test_a_demo_is_dropped_once_its_sentence_has_left_a_document_that_stays(server, store):
    result = honed.compile(rooms(server, tune="demos"))
    program, demo = honed.load(result.ref), open_bundle(result.ref).spec.predictors["answer"].demos[0]
    Path("docs", demo.documents[0]).write_text("Ask at the desk.")
    honed.index("docs")
    program(question="What is the code of the cat room, or the dog room?")
    assert f"{demo.documents[0][:-3]} room is" not in server.calls[-1].text


def test_labels_from_a_document_that_a_row_could_not_see_reach_no_writer_of_instructions(server, store):
    experiment = rooms(server, ANIMALS[::2], tune="instructions", budget={"lm_calls": 200})
    Path("q.json").write_text(Path("q.json").read_text().replace('["staff"]', "[]"))
    result = honed.compile(experiment)
    assert any("The answer should be" in call.text for call in server.calls)
    assert not any(str(700 + n) in call.last for n in range(0, len(ANIMALS), 2) for call in server.calls)
    assert any("their caller may not see" in note for note in result.notes)


def test_a_document_withdrawn_during_a_compile_stays_withdrawn_and_the_scored_index_is_still_registered(server, store):
    experiment = rooms(server, optimizer="none")
    first = honed.load(honed.compile(experiment).ref)
    Path("docs/new.md").write_text("A new page.")
    answer = server.answer

    def withdrawing(call):
        if not Path("docs/access.yaml").exists():
            Path("docs/access.yaml").write_text("new.md: [staff]")
            honed.index("docs")
        return answer(call)

    server.answer = withdrawing
    result = honed.compile({**experiment, "models": [server.entry(concurrency=1)]})
    for program in (first, honed.load(result.ref)):
        assert "new.md" not in [hit.doc_id for hit in program.search(query="a new page").hits]
    shutil.rmtree(".honed/indexes")
    assert honed.load(result.ref).search(query="a new page").hits[0].doc_id == "new.md"


@pytest.mark.parametrize("text", ["It is in C:\\new\\codes.", "Sala\xadries are se\u200bcret.", "Pay\tis\nlow."])
def test_a_demo_knows_its_document_whatever_characters_the_sentence_has(text):
    found = Event("stage", "Search", 0, 0, None, dspy.Prediction(hits=[Hit(doc_id="a", score=1, text=text)]))
    demo = demo_of(dspy.Signature("context -> answer"), {"context": text}, {"answer": "x"}, [found])
    assert demo.quoted == (("a",), (text,))


def test_an_answer_that_rewords_a_restricted_document_teaches_no_prompt():
    pay = Document("pay", "", "The director is paid ninety crowns a day.", access=("hr",))
    library = Library("x", Corpus([Document("desk", "", "The director has a desk by the window."), pay]))
    answers = ["Ninety crowns a day is what directors are paid.", "By the window is the director's desk.", "The", "No"]
    rows = marked([Row({"question": "?"}, {"answers": [each]}) for each in answers], library)
    assert [bool(row.setting) for row in rows] == [True, False, False, False]

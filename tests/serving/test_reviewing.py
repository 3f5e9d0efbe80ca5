"""From a thumbs-down to a row, and from the row to a better version."""

import json
import random
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import dspy
import openpyxl
import pytest
from typer.testing import CliRunner

import honed
from honed.app.cli import app
from honed.app.serving import feedback
from honed.bundles.manifest import Labelling
from honed.bundles.spec import Demo, Spec
from honed.core.errors import InputError
from honed.core.run import Caller
from honed.data.documents import Document
from honed.data.rows import Row
from honed.data.strays import Strays
from honed.data.tables import Columns, read_table
from honed.experiments.experiment import read_experiment
from honed.experiments.gate import promote
from honed.experiments.operating.drift import drift
from honed.experiments.operating.familiarity import Familiar
from honed.experiments.operating.keeping import gist
from honed.experiments.operating.labelling import Labeller
from honed.experiments.preparing import prepare
from honed.experiments.warm import Ancestor, unlearnt
from honed.memory.store import owner
from honed.memory.turns import KeptTurn, Label, Line, Turns
from honed.models.binding import Binding
from honed.programs.agent import Agent
from honed.programs.rag import Rag
from honed.programs.search import Search
from honed.programs.tool_call import ToolCall

from hosting import eventually, hosted
from shop import MESSAGES, PAGES, says, write_project
from support import call, cli, index_of, script

QUIET = {"traces": "off", "review": {"sample": 0}}
STRANGE = ("a volcano", "the Mona Lisa", "sourdough", "penguins", "algebra")


def down(host, headers=None, correction=None, **inputs):
    reply = host.run(headers=headers, **inputs).json()
    body = {"id": reply["honed"]["id"], "rating": "down", "correction": correction}
    assert host.http.post("/v1/feedback", json=body, headers=headers).status_code == 200
    return body["id"]


def prepared(experiment, tmp_path):
    return prepare(*read_experiment(experiment), tmp_path / f"scratch-{time.monotonic_ns()}")


def reviewed(rows):
    return {row.inputs["text"]: row for row in rows if row.origin.startswith("turn ")}


def test_a_wrong_answer_with_a_thumbs_down_is_right_after_the_next_compile(store):
    rows = [{"text": text, "label": label} for label in ("rag", "orders", "small_talk") for text in MESSAGES[label]]
    rows += [
        {"text": f"{verb} my {thing}", "label": "orders"}
        for verb in ("Track", "Cancel", "Refund", "Find")
        for thing in ("order", "purchase", "delivery", "last order")
    ]
    test = [("Where is order 8?", "orders"), ("Tell bo@mail.org when you open", "rag"), ("hi there", "small_talk")]
    test += [("Has the parcel that I ordered last week been sent yet?", "orders")]
    Path("train.json").write_text(json.dumps(rows))
    Path("test.json").write_text(json.dumps([{"text": text, "label": label} for text, label in test]))
    data = {"train": "train.json", "test": "test.json"}
    experiment = {"name": "desk", "program": "router", "data": data, "optimizer": "none"}
    honed.compile(experiment)
    assert promote("desk").promoted
    with hosted("desk", **QUIET) as host:
        assert host.run(text="thanks, how are you getting on with PX?").json()["intent"] != "orders"
        for text in (
            f"{verb} {thing}" for verb in ("Bake", "Who painted", "Translate", "Sing of", "Grow") for thing in STRANGE
        ):
            host.run(text=text)
        wrong, tested, near = (
            down(host, text="thanks, how are you getting on with PX?"),
            down(host, text="Tell al@web.org when you open"),
            down(host, text="Oh, has the parcel that I ordered last week been sent yet?"),
        )
        assert "got a thumbs-down" in cli("review", "desk", "--accept", wrong).stderr
        assert 'Did you mean "orders"' in cli("review", "desk", "--accept", wrong, "--correct", "ordrs").stderr
        for each in ([wrong, "--regression"], [tested], [near]):
            assert cli("review", "desk", "--correct", "Orders", "--accept", *each).exit_code == 0
        shown = cli("monitor", "desk").stdout
        assert "Drift from the training data: drifted." in shown and "Least familiar" in shown
        result = honed.compile(experiment)
        notes = " ".join(result.notes)
        assert "Added 1 reviewed row to learn from, and 1 that must pass" in notes and "champion" not in notes
        assert "Left out 2 reviewed rows with the inputs of a test row" in notes
        assert result.compiled.rows == 4 and promote("desk", force="four test rows cannot tell").promoted
        eventually(lambda: host.run(text="thanks, how are you getting on with PX?").json()["intent"] == "orders")


def test_a_sheet_gives_rows_for_a_user_s_module_all_or_none(echo, echo_project, tmp_path):
    with hosted(echo, **QUIET) as host:
        ids = [down(host, text=text, correction="theirs") for text in ("=1+1", "two", "three", "four")]
    assert cli("review", echo, "--sheet", "r.xlsx").exit_code == 0
    assert Path("r.xlsx").stat().st_mode & 0o077 == 0
    sheet = (book := openpyxl.load_workbook("r.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["C"]][-1] == ("=1+1", "s")

    def fill(*cells):
        for number, (correction, decision) in enumerate(cells):
            sheet.cell(5 - number, 7).value, sheet.cell(5 - number, 8).value = correction, decision
        book.save("r.xlsx")
        return cli("review", echo, "--sheet", "r.xlsx", "--json")

    assert "no decisions yet" in fill().stderr
    assert "row 4: it got a thumbs-down" in fill(("2", None), (None, "train")).stderr
    assert len(Turns.current().find(echo, state="waiting")) == 4
    done = fill((2, None), ("unchanged", "Regression"), (None, "dismiss"))
    assert json.loads(done.stdout) == {"train": 1, "regression": 1, "dismissed": 1, "waiting": 1}
    assert "For training 1" in CliRunner().invoke(app, ["review", echo, "--ask"], input="a\nt\n\n").stdout

    data = {"train": str(echo_project / "train.csv"), "test": str(echo_project / "test.csv")}
    Path("echo.py").write_text((echo_project / "echo.py").read_text().replace("EDITION = 3", "EDITION = 1"))
    job = prepared(experiment := {"name": echo, "program": "echo:Echo", "data": data}, tmp_path)
    taught = reviewed(job.splits.train)
    assert {text: row.labels for text, row in taught.items()} == {"=1+1": {"answer": "2"}, "four": {"answer": "theirs"}}
    assert taught["four"].origin.startswith(f"turn {ids[3]} of echo/1 at 20")
    assert taught["four"].origin.endswith("corrected by its caller")
    assert [row.labels for row in job.must_pass] == [{"answer": "two"}] and job.ancestor.bundle.ref == "echo/1"
    assert prepared(experiment | {"start_from": False}, tmp_path).ancestor is None
    without = prepared(experiment | {"data": data | {"reviewed": False}}, tmp_path)
    assert (without.splits.test, without.splits.dev, without.must_pass) == (job.splits.test, job.splits.dev, [])

    Path("echo.py").write_text(Path("echo.py").read_text() + "# Mended.")
    assert (changed := prepared(experiment, tmp_path)).ancestor is None and "your code" in " ".join(changed.notes)

    assert cli("review", echo, "--dismiss", ids[0]).exit_code == cli("review", echo, "--export", "a.csv").exit_code == 0
    exported = [line.values for line in read_table(Path("a.csv"), Columns(["text"]))]
    assert [(each["text"], each["use"], each["turn"]) for each in exported] == [
        ("two", "regression", ids[1]),
        ("four", "train", ids[3]),
    ]


def test_an_assistant_s_rows_keep_what_they_need_and_go_when_their_user_is_forgotten(
    shop, model, monkeypatch, tmp_path
):
    monkeypatch.setenv("HONED_API_KEY", "owner")
    ann = {"Authorization": "Bearer owner", "Honed-User": "ann", "Honed-Roles": "staff"}
    with hosted(shop, **QUIET) as host:
        model.answer = says("8 euros")
        host.run(headers=ann, text="How much is shipping to Germany?", conversation="c")
        follows = down(host, ann, text="And to Spain?", conversation="c")
        alone = down(host, ann, text="Your courier was rude to my neighbour today", conversation="c")
        model.answer = script(call("order_status", order_id="3141"), "Order 3141 has shipped.")
        acted = down(host, ann, text="What is the status of order 3141?")
    typed = "k\n\nc\ncomplaint\n\nc\n9 euros\nr\n"
    assert "For training 2, for regression 1" in CliRunner().invoke(app, ["review", shop, "--ask"], input=typed).stdout
    experiment = write_project() | {"models": [model.entry()]}
    job = prepared(experiment, tmp_path)
    rows = {row.origin.split()[1]: row for row in [*reviewed(job.splits.train).values(), *job.must_pass]}
    assert rows[follows].inputs["conversation"][0]["content"] == "How much is shipping to Germany?"
    assert (rows[follows].labels["answers"], rows[follows].setting["private"]) == (["9 euros"], True)
    assert (list(rows[alone].inputs), rows[alone].labels["route"], rows[alone].setting) == (["text"], "escalate", {})
    assert rows[acted].labels["expected"] == [{"name": "order_status", "arguments": {"order_id": ["3141"]}}]
    assert job.ancestor.bundle.ref == "shop/1"
    assert rows[acted].setting == {"user": "[USER_1]", "roles": ["staff"]}
    assert cli("forget", "--user", "ann").exit_code == 0
    assert not reviewed(prepared(experiment, tmp_path).splits.train)


def test_a_row_from_a_restricted_document_keeps_its_caller_and_teaches_no_prompt(store, server):
    Path("docs").mkdir()
    for name, text in PAGES.items():
        Path("docs", name).write_text(text)
    Path("docs/pay.md").write_text("---\nroles: [staff]\n---\nThe staff discount is 40 percent.")
    rows = [{"question": f"When does the shop open on day {n}?", "answers": ["09:00"]} for n in range(8)]
    Path("rows.json").write_text(json.dumps(rows))
    experiment = {"name": "faq", "program": "rag", "corpus": "docs", "data": "rows.json", "models": [server.entry()]}
    server.answer = says("40 percent")
    honed.compile(experiment | {"optimizer": "none"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANN", "ANN")
        with hosted("faq/1", keys=[{"key_env": "ANN", "user": "ann", "roles": "staff"}], **QUIET) as host:
            turn = down(host, {"Authorization": "Bearer ANN"}, question="What is the staff discount?")
            assert feedback._manner(host.service.fleet.champion.version).keeps_secrets()
    assert cli("review", "faq", "--accept", turn, "--correct", "forty in a hundred").exit_code == 0
    (row,) = (each for each in prepared(experiment, Path.cwd()).splits.train if each.origin.startswith("turn"))
    assert (row.setting, row.originals.user("[USER_1]")) == (
        {"user": "[USER_1]", "roles": ["staff"], "private": True},
        "ann",
    )
    assert "gepa is not shown 1 reviewed" in " ".join(prepared(experiment | {"optimizer": "gepa"}, Path.cwd()).notes)
    # The gate runs it as its caller, whose name is not in MLflow.
    assert cli("review", "faq", "--accept", turn, "--regression").exit_code == 0
    with pytest.raises(InputError, match=f"the regression rows.*For turn {turn} of faq/1.*\n.*faq --accept {turn}"):
        honed.compile(experiment | {"optimizer": "none"})
    assert cli("review", "faq", "--accept", turn, "--correct", "40 percent", "--regression").exit_code == 0
    honed.compile(experiment | {"optimizer": "none"})
    assert promote("faq").promoted


def test_a_row_of_a_test_row_s_group_is_left_out(tmp_path):
    for name, tenants in (("train.csv", "abcd"), ("test.csv", "ef")):
        lines = (f"{label} of {tenant},{label},{tenant}\n" for tenant in tenants for label in ("yes", "no"))
        Path(name).write_text("text,label,tenant\n" + "".join(lines))
    for tenant in "ae":
        label = Label(row={"text": f"served to {tenant}", "label": "no"}, private=False, how="accepted", by="", time=0)
        about = {"time": 0, "version": "", "arm": "", "state": "train", "caller": {"tenant": tenant}, "label": label}
        Turns.current().add(
            "bot", [(owner(Caller()), KeptTurn(id=tenant, **about))], {Line("", "", None): Counter()}, ""
        )
    data = {"train": "train.csv", "test": "test.csv"}
    job = prepared({"name": "bot", "program": "router", "data": data, "group": "tenant"}, tmp_path)
    assert list(reviewed(job.splits.train)) == ["served to a"]


def test_a_start_from_the_champion_takes_over_no_demo_of_a_row_that_was_corrected_or_forgotten():
    fresh = Spec.of(dspy.Predict("text -> answer"), Binding(model="m", adapter="json"))
    demos = [Demo(fields={"text": text, "answer": "old"}) for text in ("kept", "Corrected")]
    start = fresh.with_prompting(["self"], demos=demos, instructions="Ann is ill.")
    rows = [Row({"text": "kept"}, {}), Row({"text": "corrected"}, {}, origin="turn 1 of bot/1")]
    champion, notes = Ancestor(SimpleNamespace(tuned={row.key for row in rows}), start), []
    assert unlearnt(champion, start, fresh, rows, notes).id == start.with_prompting(["self"], demos=demos[:1]).id
    assert unlearnt(champion, start, fresh, rows[1:], notes).id == fresh.id and "1 of its rows" in notes[0]


def test_no_mask_is_taught_as_an_answer():
    def row(program, inputs, outputs):
        turn = KeptTurn(id="t", time=0, version="v", arm="champion", inputs=inputs, outputs=outputs)
        return Labeller(type(program).__name__.lower(), Labelling(metric=""), program).row(turn, None)[0]

    rag, answer = Rag(index_of([Document("a.md", "", "Write to us.")])), {"answer": "Yes. We wrote to [EMAIL]."}
    with pytest.raises(InputError, match=r"has \[EMAIL\] where a detail was masked"):
        row(rag, {"question": "Did you write?"}, answer)
    (taught,) = row(rag, {"question": "Did you write to [EMAIL]?"}, answer)["answers"]
    assert Strays("Did you write?").removed(taught) == "Yes."
    calls = [{"name": "weather", "arguments": {"city": "[ADDRESS]"}}]
    cells = row(Agent([weather]), {"request": "Is it dry at [ADDRESS]?"}, {"calls": calls})
    (city,) = cells["expected"][0]["arguments"]["city"]
    assert city in cells["request"] and not Strays("").removed(city)


@honed.tool(effect="read")
def weather(city: str) -> str:
    """Say how the weather is."""
    return "Fine."


CALL, SPEC = {"name": "weather", "arguments": {"city": "Oslo"}}, {"name": "weather"}
EXPECTED = [{"name": "weather", "arguments": {"city": ["Oslo"]}}]
HITS = [{"doc_id": "hours.md", "text": "long"}, {"doc_id": "returns.md", "text": "long"}]


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "accepted", "correction", "corrected", "bad"),
    [
        ("search", {"query": "q"}, {"hits": HITS}, {"gold_ids": ["hours.md"]}, "returns.md", "gold_ids", "no.md"),
        (
            "rag",
            {"question": "q"},
            {"answer": "09:00", "citations": HITS[:1], "abstained": False},
            {"answers": ["09:00"], "gold_ids": ["hours.md"]},
            "[]",
            "answers",
            '{"anser": "x"}',
        ),
        (
            "tool_call",
            {"request": "q", "tools": [SPEC]},
            {"calls": [CALL]},
            {"expected": EXPECTED},
            "none",
            "expected",
            "x",
        ),
        (
            "agent",
            {"request": "q"},
            {"answer": "Fine.", "run_id": "r", "steps": [{"action": CALL}]},
            {"expected": EXPECTED},
            "weather",
            "expected",
            '{"name": "weather", "arguments": {"town": "Oslo"}}',
        ),
    ],
)
def test_each_kind_of_program_gets_rows_in_its_own_shape(kind, inputs, outputs, accepted, correction, corrected, bad):
    index = index_of([Document(name, "", text) for name, text in PAGES.items()])
    makers = {"search": lambda: Search(index), "rag": lambda: Rag(index), "agent": lambda: Agent([weather])}
    labeller = Labeller(kind, Labelling(metric=""), makers.get(kind, ToolCall)())
    turn = KeptTurn(id="t", time=0, version="v", arm="champion", inputs=inputs, outputs=gist(outputs, own=False))
    assert labeller.row(turn, None) == (inputs | accepted, False)
    assert labeller.row(turn, correction)[0] == inputs | {corrected: correction}
    with pytest.raises(InputError):
        labeller.row(turn, bad)


def test_drift_is_found_in_strange_words_and_in_labels_and_seldom_where_there_is_none():
    dice = random.Random(0)
    words = ["".join(dice.choices("abcdefgh", k=6)) for _ in range(900)]

    zipf = list(accumulate(1 / n for n in range(1, 601)))

    def texts(count, known=words[:600]):
        return [" ".join(dice.choices(known, cum_weights=zipf[: len(known)], k=8)) for _ in range(count)]

    def labels(count, weights=(3, 1, 1)):
        return dice.choices("abc", weights, k=count)

    def found(live, said):
        return drift(Familiar.of(texts(200), labels(100)), zip(map(str, range(len(live))), live, said, strict=True))

    assert sum(found(texts(200), labels(200)).verdict == "drifted" for _ in range(20)) <= 1
    strange = found([*texts(160), *texts(40, words[600:])], labels(200))
    assert strange.inputs_drifted and all(int(each["id"]) >= 160 for each in strange.least_familiar)
    moved = found(texts(200), labels(200, (1, 1, 3)))
    assert (moved.inputs_drifted, moved.labels_drifted) == (False, True)
    assert found([*texts(100), *texts(1, words[600:]) * 100], labels(200)).verdict == "steady"
    assert found(texts(5), labels(5)).verdict == "cannot tell"
    kept = Familiar.of(texts(200), []).model_dump_json()
    assert not any(word in kept for word in words if not set(word) <= set("abcdef"))

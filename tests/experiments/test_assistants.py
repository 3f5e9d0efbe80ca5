"""Compiling an assistant from one file, and talking to it, on a real small model."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import honed
from honed.app.cli import app
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.experiments.references import open_bundle

from shop import says, write_project
from support import CHAT, cli, python

AFTER_A_RESTART = """
import json, sys, honed
with honed.caller("ann"):
    assistant = honed.load(sys.argv[1], trust=True)
    print(json.dumps([assistant(text, "c").answer for text in ("What was my order number?", "Where is my order?")]))
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("shop")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("HONED_HOME", raising=False)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        shutil.copytree(empty_store, ".honed")
        result = honed.compile(write_project() | {"models": [CHAT], "optimizer": "none"})
        open_bundle(result.ref).export(folder / "bundle")
        assert not list(Path(".honed").glob("memory*")) and not Path("cancelled.txt").exists()
    return result, str(folder / "bundle")


def prepared(**changes):
    return prepare(*read_experiment(write_project() | changes), Path("scratch"))


def test_it_is_scored_on_each_route(shop):
    routes = shop[0].routes
    assert {name: each.rows for name, each in routes.items() if each.rows > 1} == {"rag": 3}
    assert (routes["agent"].score, routes["escalate"].score, shop[0].metric) == (100, 100, "handled")


def test_turn_11_knows_the_order_number_from_turn_3_after_a_restart(shop):
    assistant, filler = honed.load(shop[1], trust=True), ["thanks a lot", "When does the shop open?", "how are you?"]
    with honed.caller("ann"):
        for text in ["hello", "Who delivers parcels?", "My order number is 48213.", *filler, *filler, "ok"]:
            assistant(text, "c")
    assert python(AFTER_A_RESTART, shop[1]) == ["Your order number is 48213.", "Order 48213 has shipped."]
    with honed.caller("bob"):
        assert "48213" not in assistant("What was my order number?", "c").answer


def test_a_chat_shows_sources_and_steps_and_takes_a_confirmation(shop):
    def chat(*lines):
        arguments = ["chat", shop[1], "--trust", "--user", "ann", "--conversation", "c"]
        return CliRunner().invoke(app, arguments, input="\n".join(lines), catch_exceptions=False).stdout

    shown = chat("Track order 61234", "/nonsense", "/approve", "Please cancel it")
    for expected in ('order_status(order_id="61234") -> ', "/reject [WHY]", "Nothing is waiting", "Say yes or no."):
        assert expected in shown
    assert not Path("cancelled.txt").exists()
    assert "Order 61234 is cancelled." in chat("yes")
    assert "Order 4411 is cancelled." in (shown := chat("Please cancel order 4411", "/approve", "hello"))
    assert "earlier request" not in shown and Path("cancelled.txt").read_text().split() == ["61234", "4411"]


def test_each_part_learns_from_its_own_rows_and_never_from_held_out_ones():
    extra = [{"question": f"Is item {n} in stock?", "answers": ["yes"]} for n in range(3)]
    Path("more.json").write_text(json.dumps([*extra, {"question": "hello there", "answers": ["hi"]}]))
    job = prepared(parts={"rag": "more.json"})
    parts = {part.path: part for part in job.parts}

    def texts(rows):
        return {next(iter(row.inputs.values())) for row in rows}

    assert texts(parts["rag"].rows) == {each["question"] for each in extra}
    assert {row.stratum for row in parts["router"].rows if "stock" in row.inputs["text"]} == {"rag"}
    assert len(parts["agent"].rows) == 9 and texts(job.splits.dev) <= texts(parts["router"].rows)
    for part in parts.values():
        labelled = texts(row for row in part.lessons.rows if row.origin != "built in")
        assert labelled.isdisjoint(texts([*job.splits.test, *job.splits.dev]))


def test_a_program_of_ones_own_is_compiled_in_and_needs_trust_elsewhere(store, server, monkeypatch):
    Path("desk.py").write_text(
        "import dspy\nclass Complaints(dspy.Module):\n"
        "    def __init__(self): self.write = dspy.Predict('message -> answer')\n"
        "    def forward(self, message): return self.write(message=message)\n"
    )
    server.answer = says("We are sorry.")
    routes = {"orders": {"template": "Ring us."}, "complaint": "desk:Complaints", "agent": "escalate"}
    settings = write_project() | {"routes": routes, "models": [server.entry()], "budget": {"lm_calls": 20}}
    result = honed.compile(settings | {"cache": "semantic", "memory": True})
    reply = honed.load(result.ref)("I was charged twice and I am furious")
    assert (reply.route, reply.answer) == ("complaints", "We are sorry.")
    open_bundle(result.ref).export(Path("moved"))
    monkeypatch.setenv("HONED_HOME", "elsewhere")
    with pytest.raises(honed.HonedError, match="desk:Complaints"):
        honed.load("moved")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"routes": {"orders": "agnet"}}, 'no route "agnet". Did you mean "agent"'),
        ({"routes": {"ordres": "agent"}}, 'no row has the label "ordres". Did you mean "orders"'),
        ({"tools": None}, "which needs tools"),
        ({"routes": {"orders": {"to": "rag", "template": "Hi"}}}, "either template"),
        ({"program": "rag", "tools": None}, "takes no routes"),
        ({"cache": "fuzzy"}, "cache"),
    ],
)
def test_a_mistake_in_the_file_is_named(changes, message):
    with pytest.raises(honed.HonedError, match=message):
        prepared(**changes)


@pytest.mark.parametrize(("given", "enabled"), [({}, False), ({"memory": False}, False), ({"memory": True}, True)])
def test_memory_is_off_until_it_is_enabled(given, enabled):
    assert (prepared(**given).program.memory is not None) == enabled


def test_each_row_of_a_file_is_its_own_users_turn_in_order(shop):
    lines = ["ann,9,My order number is 48213.", "bob,9,What is my order number?", "ann,9,What is my order number?"]
    Path("turns.csv").write_text("\n".join(["user,conversation,text", *lines]))
    printed = cli("run", shop[1], "--trust", "--input", "turns.csv").stdout.splitlines()
    assert ["48213" in json.loads(each)["answer"] for each in printed] == [True, False, True]


def test_a_yes_goes_to_the_version_that_asked(shop):
    old, new = (honed.load(shop[1], trust=True) for _ in range(2))
    new.agent.origin = new.agent.origin | {"bundle": "another"}
    with honed.caller("ann"):
        old("Please cancel order 4411", "c")
        assert new("yes", "c").answer == "Order 4411 is cancelled."

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import honed
from honed.app import views
from honed.app.browser import browse

from hurrying import few_traces  # noqa: F401
from support import DOUBLER, READER, cli, doubler, doubling, python


@pytest.fixture
def experiment(server, store):
    server.answer = doubling(lambda call, number, style: style == "careful")
    Path("e.yaml").write_text(json.dumps(doubler(server)))
    return "e.yaml"


@pytest.fixture
def registered(server, store):
    """A version that gets every row right, with no search."""
    server.answer = doubling(lambda *_: True)
    honed.compile(doubler(server, optimizer="none"))


def test_compile_prints_a_before_and_after_table_with_its_verdict(experiment):
    shown = " ".join(cli("compile", experiment).stdout.split())
    for expected in ("f1 0.0 100.0", "95% interval", "errors 0 0", "latency", "tokens a row 25 25", "Verdict: better"):
        assert expected in shown
    assert "model server/scripted server/scripted" in shown


def test_json_is_one_object_even_if_the_users_code_prints(experiment):
    Path("doubler.py").write_text(DOUBLER + "\nprint('hello')")
    result = json.loads(cli("compile", experiment, "--json").stdout)
    assert {"name", "version", "metric", "verdict", "lm_calls", "seconds"} <= result.keys()
    assert {"score", "low", "high"} <= result["baseline"].keys() & result["compiled"].keys()


def test_run_gives_a_line_for_each_row_in_order_and_goes_on_past_a_bad_one(registered):
    Path("in.csv").write_text("Question;Answer\n" + "".join(f"double {n};x\n" for n in range(20)) + ";x\ndouble 50;\n")
    lines = [json.loads(line) for line in cli("run", "doubler/1", "--input", "in.csv").stdout.splitlines()]
    assert [line.get("answer") for line in lines] == [str(2 * n) for n in range(20)] + [None, "100"]
    assert "row 22" in lines[20]["error"]
    assert json.loads(cli("run", "doubler/1", "double 8", "--json").stdout) == {"answer": "16"}


def test_an_answer_cannot_steer_the_terminal(registered, server):
    server.answer = lambda call: json.dumps({"answer": "[/bold] :smile: \x1b[2J"})
    assert cli("run", "doubler/1", "hi").stdout == "answer: [/bold] :smile: \ufffd[2J\n"


def test_eval_says_when_rows_were_compiled_on(registered):
    fresh = json.loads(cli("eval", "doubler/1", "test.csv", "--json").stdout)
    assert (fresh["score"], fresh["rows"], fresh["tuned_rows"]) == (100, 40, 0)
    assert "compiled on 36 of these 36 rows" in cli("eval", "doubler/1", "train.csv").stdout


def test_diff_shows_knobs_prompts_demos_and_scores(experiment, server):
    cli("compile", experiment)
    server.answer = doubling(lambda call, number, style: len(call.body["messages"]) > 2 and number != 101)
    Path("e.yaml").write_text(json.dumps(doubler(server, rules="Be brief.")))
    cli("compile", experiment)
    shown = " ".join(cli("diff", "doubler/1", "doubler/2").stdout.split())
    for expected in (
        "f1 100.0 97.5",
        "style: careful -> plain",
        "rules: + Be brief.",
        'solve.demos: + {"question": "double',
    ):
        assert expected in shown


def test_init_writes_a_project_that_compiles_and_overwrites_nothing(store):
    assert cli("init", "desk").exit_code == 0
    assert json.loads(cli("compile", "desk/router.yaml", "--json").stdout)["compiled"]["errors"] == 0
    Path("desk/messages.csv").write_text("mine")
    assert "already exists" in cli("init", "desk").stderr
    assert Path("desk/messages.csv").read_text() == "mine"


def test_the_demo_compiles_promotes_reloads_and_answers(store, monkeypatch):
    from honed.app import demo

    def smaller(folder):
        init(folder)
        file, test = folder / "assistant.yaml", folder / "chats-test.jsonl"
        file.write_text(re.sub(r"(?m)^budget:.*", f"optimizer: none\nmodels: [{READER}]", file.read_text()))
        test.write_text("".join(test.read_text().splitlines(keepends=True)[:20]))

    init = demo.init
    monkeypatch.setattr(demo, "init", smaller)
    report = json.loads(cli("demo", "--json").stdout)["helpdesk"]
    assert report["promotion"]["promoted"] and report["compile"]["compiled"]["errors"] == 0
    answers = list(report["answers"].values())
    assert [each["route"] for each in answers] == ["rag", "rag", "agent", "agent", "escalate", "decline"]
    assert answers[1]["citations"][0]["doc_id"] == "vpn-mac.md" and answers[3]["status"] == "needs_approval"
    assert "Created ticket T-1" in cli("approve", answers[3]["approvals"][0]["id"]).stdout
    assert cli("run", "helpdesk", "good morning").stdout == "Hello! How can I help?\n  (small_talk)\n"


def test_help_and_the_package_import_nothing_heavy():
    imported = python("import json, sys, honed, honed.app.cli; print(json.dumps(list(sys.modules)))")
    assert {"dspy", "mlflow", "numpy"}.isdisjoint(imported)


def test_no_browser_is_started_where_there_is_no_display(monkeypatch):
    started = []
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr("shutil.which", str)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **streams: started.append((command, streams["stderr"])))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)
    browse("page.html")
    monkeypatch.setenv("DISPLAY", ":0")
    browse("page.html")
    assert started == [(["xdg-open", "page.html"], subprocess.DEVNULL)]


@pytest.mark.parametrize(
    "outputs",
    [
        {"intent": "billing", "confidence": "high"},
        {"hits": 3},
        {"answer": "Yes", "citations": ["a"], "abstained": False},
    ],
)
def test_a_module_whose_outputs_are_only_named_like_a_built_in_programs_is_shown_field_by_field(outputs):
    assert views.prediction(outputs).splitlines() == [f"{name}: {value}" for name, value in outputs.items()]

"""The README's commands, and then every page's Python and requests, in the one project that those leave."""

import ast
import asyncio
import inspect
import json
import re
import shutil
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from types import ModuleType, SimpleNamespace

import docx
import openpyxl
import pytest
import yaml

import honed

import shop
from hosting import hosted
from manual import PAGES, examples
from support import READER, SAMPLE, Server, call, cli, script

FACTS = {
    "How long does a VPN session last?": ("A VPN session lasts 12 hours.", "12 hours"),
    "How large is a mailbox?": ("A mailbox holds 50 GB.", "50 GB"),
    "When does the help desk open?": ("The help desk opens at 08:00.", "08:00"),
    "Where is the colour printer?": ("The colour printer is on the third floor.", "third floor"),
    "How often do passwords expire?": ("Passwords expire every 90 days.", "every 90 days"),
    "Who approves new software?": ("New software is approved by your manager.", "your manager"),
    "How long are backups kept?": ("Backups are kept for 30 days.", "30 days"),
    "What is the guest network called?": ("The guest network is called Visitors.", "Visitors"),
}
HERE = "127.0.0.1:8000|localhost:8000"

# What the surrounding text of a page takes for granted.
GIVEN = {
    "docs/models.md": """
import re, dspy, honed
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
self = program = honed.load("support")
gateway = Gateway([ModelEntry(name="local/google/flan-t5-small")])
question, transcript, summary = "Why?", "word " * 2000, "Short."
""",
    "docs/retrieval.md": "import honed; support = honed.load('support')",
    "docs/strategies.md": "import dspy, honed; self = dspy.Module()",
    "docs/webhooks.md": "import os; from fastapi import FastAPI, Request; app = FastAPI()",
}


def write_files():
    """What a user brings: documents and a workbook of labels, and the other files that pages name."""
    Path("docs").mkdir()
    sentences = [sentence for sentence, _ in FACTS.values()]
    (word := docx.Document()).add_paragraph(" ".join(sentences[:4]))
    word.save("docs/Getting started.docx")
    Path("docs/rules.md").write_text(" ".join(sentences[4:]))
    book = openpyxl.Workbook()
    for row in [("Question", "Answer"), *((question, answer) for question, (_, answer) in FACTS.items())]:
        book.active.append(row)
    book.save("questions.xlsx")

    shutil.copytree("docs", "handbook"), shutil.copytree("docs", "policies"), shutil.copytree(SAMPLE / "shop", "shop")
    Path("help-centre.csv").write_text("id,title,body\n1,Errors,ERR-4012 means that the certificate has expired.\n")
    Path("messages.csv").write_text("text,label\n" + "".join(f"Jam {n},printing\nLag {n},network\n" for n in range(4)))
    [row] = (json.loads(each.text) for each in examples("docs/agents.md", "json"))
    rows = [row | {"request": row["request"] + "!" * n} for n in range(8)]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))


def save(example, model):
    """An experiment is given a small model, and no search."""
    text = example.text
    if example.language == "yaml" and "program" in (keys := yaml.safe_load(text)):
        text = json.dumps(keys | {"optimizer": "none"} | ({} if "database" in keys else {"models": [model]}))
    Path(example.file).write_text(text, encoding="utf-8")


@pytest.fixture(scope="module")
def built(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("manual")
    with ExitStack() as stack, chdir(folder):
        patch, model = stack.enter_context(pytest.MonkeyPatch.context()), stack.enter_context(Server())
        patch.setattr("honed.app.report.browse", lambda address: None)
        for name in ("HONED_HOME", "HONED_STORE", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        shutil.copytree(empty_store, ".honed")
        write_files()
        [experiment] = examples("README.md", "yaml")
        save(experiment, READER)
        typed = [words[1:] for each in examples("README.md", "sh") for words in each.commands if words[0] == "honed"]
        # `serve` never returns, so its server is started here as the command starts it.
        ran = {" ".join(words): cli(*words) for words in typed if words[0] != "serve"}
        [served] = (words[1] for words in typed if words[0] == "serve")

        model.answer = shop.says("printing")
        Path("assistant").mkdir()
        small = {"name": "helpdesk", "optimizer": "none", "models": [model.entry()]}
        assert cli("promote", honed.compile(shop.write_project(Path("assistant")) | small).ref).exit_code == 0
        hosts = {name: stack.enter_context(hosted(name)) for name in (served, "helpdesk")}
        yield SimpleNamespace(folder=folder, ran=ran, model=model, hosts=hosts)


@pytest.fixture
def manual(built, monkeypatch):
    monkeypatch.chdir(built.folder)
    return built


def test_the_readme_takes_documents_and_a_workbook_to_a_served_program(manual):
    assert {command: each.output for command, each in manual.ran.items() if each.exit_code} == {}
    assert "Verdict:" in manual.ran["compile support.yaml"].stdout and Path("report-support-1.html").is_file()
    reply = manual.hosts["support"].run(question="How long does a VPN session last?").json()
    assert (reply["answer"], reply["citations"][0]["doc_id"]) == ("12 hours", "Getting started.docx")


def refunding(asked):
    done = "Refunded" in asked.text
    return script("It is refunded." if done else call("refund", order="A1", amount=80))(asked)


def run(text, where, names, loop):
    """Statement by statement, as a notebook does, so that `await` works and a value in a comment can be checked."""
    lines = text.splitlines()
    for statement in ast.parse(text).body:
        promised = isinstance(statement, ast.Expr) and re.search(r'  # (".*")$', lines[statement.end_lineno - 1])
        tree, mode = (ast.Expression(statement.value), "eval") if promised else (ast.Module([statement], []), "exec")
        result = eval(compile(tree, where, mode, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        result = loop.run(result) if inspect.iscoroutine(result) else result
        assert not promised or result == ast.literal_eval(promised[1]), f"{where}: {ast.unparse(statement)}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")])
def test_the_python_of_a_page_runs(page, manual, monkeypatch):
    manual.model.answer = refunding if page == "docs/agents.md" else shop.says("printing")
    stand_ins = {
        HERE: manual.hosts["helpdesk"].url.removeprefix("http://"),
        r'"ollama/[^"]+"': repr(manual.model.entry()),
        r'call_tool\("shop"': 'call_tool("helpdesk"',
    }
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    # An example may point MLflow at a store, which later tests must not inherit.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    with asyncio.Runner() as loop:
        run(GIVEN.get(page, ""), page, vars(module), loop)
        for example in examples(page, "python", "yaml"):
            if example.file:
                save(example, manual.model.entry())
            if example.language == "python":
                text = "\n" * example.line + example.text
                for written, here in stand_ins.items():
                    text = re.sub(written, here, text)
                ast.parse(text) if example.outside else run(text, page, vars(module), loop)


def requests():
    shell = (each for page in PAGES for each in examples(page, "sh", "console") if not each.outside)
    found = ((each, words) for each in shell for words in each.commands if words[0] == "curl")
    return [pytest.param(words, id=str(each)) for each, words in found if re.search(HERE, " ".join(words))]


@pytest.mark.parametrize("words", requests())
def test_the_server_answers_a_request_as_it_is_written(words, manual):
    host = manual.hosts["support"]
    turn = host.run(question="How large is a mailbox?").json()["honed"]["id"]
    [path] = (re.split(HERE, each)[1] for each in words if re.search(HERE, each))
    body = words[words.index("-d") + 1].replace("TURN_ID", turn) if "-d" in words else None
    # As curl labels a body, unless it is told otherwise.
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = host.http.request("POST" if body else "GET", path, content=body, headers=headers)
    assert reply.is_success, reply.text

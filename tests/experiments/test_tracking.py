import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import mlflow
import pytest

import honed
from honed.experiments import tracking
from honed.experiments.gate import promote, rollback
from honed.experiments.references import open_bundle

from hosting import listening
from support import HONED, doubler, doubling, mlflow_model


def write_corpus(port):
    Path("docs").mkdir(exist_ok=True)
    Path("docs/vpn.md").write_text(f"The VPN uses port {port}.")
    Path("docs/pets.md").write_text("Dogs may visit on Fridays.")
    Path("q.csv").write_text("query,gold_ids\n" + "".join(f"vpn port {n},vpn.md\n" for n in range(12)))
    return {"name": "finder", "program": "search", "corpus": "docs", "data": "q.csv"}


def test_a_compile_is_logged_in_full(server, store, project):
    server.answer, before = doubling(lambda call, number, style: style == "careful"), mlflow.get_tracking_uri()
    result = honed.compile(doubler(server, rules="Be brief."))
    client = tracking.connect()
    run = client.get_run(result.run_id)
    assert (run.info.status, run.data.params["style"], run.data.params["data.test.rows"]) == (
        "FINISHED",
        "careful",
        "40",
    )
    assert len(run.data.params["data.train.hash"]) == 24
    assert (run.data.metrics["baseline.score"], run.data.metrics["compiled.score"]) == (0, 100)

    children = client.search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{result.run_id}'")
    [chosen] = [child for child in children if child.data.tags["honed.outcome"] == "chosen"]
    assert (len(children), chosen.data.metrics["confirm.score"]) == (result.candidates, 100)

    table = client.load_table(run.info.experiment_id, "test_compiled.json", [result.run_id])
    assert (len(table), table["score"].sum()) == (40, 40)

    traces = client.search_traces(locations=[run.info.experiment_id], run_id=result.run_id)
    assert len(traces) == 20
    assert [span.span_type for span in traces[0].data.spans] == ["CHAIN", "LLM"]

    assert client.get_prompt_version("doubler.solve.prompt", 1).template[0]["content"].startswith("Be brief.")
    assert client.get_model_version_by_alias("doubler", "candidate").run_id == result.run_id
    assert mlflow.get_tracking_uri() == before
    assert not (project / "mlflow.db").exists() and not (project / "mlruns").exists()


def test_a_prompt_gets_a_new_version_only_when_it_changes(server, store):
    server.answer, counts = doubling(lambda *_: True), []
    for rules in ("One.", "One.", "Two."):
        honed.compile(doubler(server, rules=rules, optimizer="none"))
        counts.append(len(tracking.connect().search_prompt_versions("doubler.solve.prompt")))
    assert counts == [1, 1, 2]


def test_rows_keep_their_split_from_one_compile_to_the_next(server, store):
    server.answer, experiment = doubling(lambda *_: True), doubler(server, data="train.csv", optimizer="none")
    first = open_bundle(honed.compile(experiment).ref)
    header, *lines = Path("train.csv").read_text().splitlines()
    Path("train.csv").write_text("\n".join([header, *(f"double {n},{2 * n}" for n in range(500, 540)), *lines[::-1]]))
    second = honed.compile(experiment | {"seed": 5})
    assert first.tuned < open_bundle(second.ref).tuned
    Path("old.csv").write_text("\n".join([header, *lines]))
    assert honed.evaluate(second.ref, "old.csv").tuned_rows == len(first.tuned) == 27


def test_a_loaded_program_follows_the_current_index_even_after_a_rollback_and_an_export_keeps_its_own(store):
    promote(honed.compile(write_corpus(443)).ref)
    open_bundle("finder").export(Path("out"))
    promote(honed.compile(write_corpus(8443)).ref, force="new documents")
    rollback("finder")
    assert honed.load("finder")(query="vpn port").hits[0].text == "The VPN uses port 8443."
    assert honed.load("out")(query="vpn port").hits[0].text == "The VPN uses port 443."


def test_a_demo_that_quotes_a_deleted_document_is_dropped(server, store):
    Path("docs").mkdir()
    for number in range(40):
        Path(f"docs/{number}.md").write_text(f"Room R{number} is on floor {number}.")
    Path("q.csv").write_text("question,answer\n" + "".join(f"Which floor is room R{n} on?,{n}\n" for n in range(40)))
    server.answer = lambda call: json.dumps(
        {"answer": call.last.partition("room R")[2].split(" ")[0] if len(call.body["messages"]) > 2 else "?"}
    )
    experiment = {"name": "rooms", "program": "rag", "corpus": "docs", "data": "q.csv", "models": [server.entry()]}
    [first, *_] = open_bundle(honed.compile(experiment).ref).spec.predictors["answer"].demos
    deleted = first.documents[0]
    quote = Path("docs", deleted).read_text()
    assert quote in first.fields["context"]

    Path("docs", deleted).unlink()
    honed.compile(experiment | {"optimizer": "none"})
    assert quote not in str(honed.load("rooms/1").answer.demos)


def test_a_project_still_works_after_its_folder_is_moved(store, project, monkeypatch):
    promote(honed.compile(write_corpus(443)).ref)
    shutil.move(".honed", "elsewhere")
    monkeypatch.setenv("HONED_HOME", "elsewhere")
    assert honed.load("finder")(query="vpn port").hits[0].doc_id == "vpn.md"
    assert open_bundle(honed.compile(write_corpus(443)).ref).folder.is_relative_to(project / "elsewhere")
    assert not (project / ".honed").exists()


def test_if_mlflow_fails_at_the_end_the_bundle_is_kept(store, monkeypatch):
    def fail(*args, **kwargs):
        raise mlflow.MlflowException("disk full")

    monkeypatch.setattr(mlflow.MlflowClient, "create_model_version", fail)
    with pytest.raises(honed.HonedError, match=r"disk full.*It is kept in") as failure:
        honed.compile(write_corpus(443))
    assert honed.load(str(failure.value).split("kept in ")[1].rstrip("."))(query="vpn").hits[0].doc_id == "vpn.md"


def test_two_compiles_started_at_once_in_a_new_folder_both_succeed():
    Path("e.yaml").write_text(json.dumps(write_corpus(443)))
    both = [subprocess.Popen([HONED, "compile", "e.yaml", "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(json.loads(process.communicate()[0])["version"] for process in both) == [1, 2]


def test_a_version_on_a_team_server_loads_on_another_machine(server, project, empty_store, monkeypatch):
    shutil.copytree(empty_store, "team")
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with listening([*command, "--port"], cwd="team") as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        server.answer = doubling(lambda *_: True)
        honed.compile(doubler(server, optimizer="none"))
        honed.compile(write_corpus(443))
        monkeypatch.setenv("HONED_HOME", "another-machine")
        assert promote("finder").promoted
        assert honed.load("finder")(query="vpn port").hits[0].doc_id == "vpn.md"
        assert honed.load("doubler@candidate", trust=True)(question="double 4").answer == "8"
        monkeypatch.setenv("HONED_HOME", "a-third-machine")
        assert mlflow_model("finder@champion").predict({"query": "vpn port"})[0]["hits"][0]["doc_id"] == "vpn.md"
    assert not (project / ".honed/mlflow.db").exists()


def test_honed_ui_serves_this_projects_versions(store):
    honed.compile(write_corpus(443))
    with listening([HONED, "ui", "--no-browser", "--port"]) as url:
        found = httpx.get(f"{url}/api/2.0/mlflow/registered-models/search").json()
    assert [model["name"] for model in found["registered_models"]] == ["finder"]

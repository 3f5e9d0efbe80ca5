"""Indexing and compiling on a real Ray head and two workers give what one machine gives."""

import itertools
import json
import os
import shutil
import socket
import tempfile
import threading
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest
from reportlab.pdfgen.canvas import Canvas

import honed
from honed.bundles.spec import Spec
from honed.core import cluster
from honed.core.cluster.worker import Worker
from honed.core.errors import BudgetReached, Halt
from honed.data.parsers import sharing
from honed.experiments import examining
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.experiments.searching import budgeted
from honed.models.embedded.encoders import Encoder
from honed.models.tab import open_tab
from honed.retrieval.shelf import Shelf

from clustering import started
from support import READER, SAMPLE, cli, doubler, doubling

WITNESS = """
import os, signal, dspy, honed, pydantic
from pathlib import Path

class Note(pydantic.BaseModel):
    text: str

class Doubler(dspy.Module):
    def __init__(self):
        self.style = honed.Knob("plain", choices=("careful", "loud"))
        self.solve = dspy.Predict("question -> answer")

    def forward(self, question):
        answer = self.solve(question=f"{{question}} ({{self.style.value}})").answer
        with open("{log}", "a") as log:
            print(os.getpid(), "DOUBLER_KEY" in os.environ, question.split()[-1], file=log)
        if self.style.value == "careful" and os.getpid() != {driver} and not Path("{died}").exists():
            Path("{died}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return dspy.Prediction(answer=answer, note=Note(text=answer))

def right(example, prediction):
    return isinstance(prediction.note, Note) and prediction.answer == str(example.answer)
"""


@pytest.fixture(scope="module")
def ray_cluster():
    with started(workers=2) as running:
        yield running


@pytest.fixture
def afresh(monkeypatch, empty_store, project):
    """Go on in a project that has stored nothing."""

    def move(name):
        monkeypatch.setenv("HONED_HOME", str(shutil.copytree(empty_store, project / name)))

    return move


def outcome(result):
    return result.changes, result.baseline.score, result.compiled.score, result.candidates, result.requests


def test_a_compile_keeps_one_budget_and_loses_nothing_when_a_worker_dies(ray_cluster, server, afresh, monkeypatch):
    log, died = Path("log.txt").resolve(), Path("died").resolve()
    Path("doubler.py").write_text(WITNESS.format(log=log, died=died, driver=os.getpid()))
    monkeypatch.setenv("DOUBLER_KEY", "sesame")
    server.answer = doubling(lambda call, number, style: style == "careful" or number % 3 == 0)
    settings = {"metric": "doubler:right", "tune": ["knobs"], "budget": {"lm_calls": 90, "usd": 1}}
    entry = server.entry(key_env="DOUBLER_KEY", price={"input": 1, "output": 2})
    experiment = doubler(server, models=[entry], **settings)
    afresh("here")
    local, calls = honed.compile(experiment), len(server.calls)
    afresh("there")
    log.unlink()
    spread = honed.compile(experiment, cluster=ray_cluster.address)

    assert died.exists()
    assert outcome(spread) == outcome(local)
    assert spread.changes == ["style: plain -> careful"]
    assert (spread.lm_calls, len(server.calls)) == (local.lm_calls, 2 * calls)
    assert spread.lm_calls <= 90
    assert spread.usd == pytest.approx(local.usd)
    assert {call.headers["authorization"] for call in server.calls} == {"Bearer sesame"}
    searched = {(pid, keyed) for pid, keyed, row in map(str.split, log.read_text().splitlines()) if int(row) < 100}
    assert len(searched) >= 2
    assert {keyed for _, keyed in searched} == {"False"}


def test_documents_are_parsed_and_embedded_on_the_workers_into_the_same_index(ray_cluster, monkeypatch):
    docs = Path(shutil.copytree(SAMPLE / "articles", "docs"))
    page = Canvas(str(docs / "canteen.pdf"))
    page.drawString(72, 720, "The canteen serves soup on Mondays.")
    page.save()
    (docs / "torn.docx").write_text("not a document")
    local = honed.index(docs, "here")

    monkeypatch.setattr(Encoder, "_embed_all", lambda *_: pytest.fail("The driver embedded."))
    monkeypatch.setattr(sharing, "parse_here", lambda files: pytest.fail("The driver parsed.") if files else {})
    done = cli("index", docs, "--out", "there", "--cluster", ray_cluster.address, "--json")

    assert Shelf(Path("there")).pointer().snapshot == Shelf(Path("here")).pointer().snapshot
    [skipped] = local.skipped
    assert json.loads(done.stdout)["skipped"] == [{"file": "torn.docx", "reason": skipped.reason}]


def test_work_stops_with_the_budget_and_work_that_kills_every_worker_ends_with_a_message(
    ray_cluster, server, project, monkeypatch
):
    monkeypatch.setattr("honed.core.cluster.crew.ATTEMPTS", 2)
    server.answer = doubling(lambda *_: True)
    written = doubler(server, models=[server.entry(concurrency=2)], budget={"lm_calls": 6})
    job, threads = prepare(*read_experiment(written), project / "scratch"), set(threading.enumerate())
    spec, records = Spec.of(job.program, job.gateway.bindings[0]), []
    with pytest.raises(honed.HonedError, match="2 workers in turn died"), cluster.joined(ray_cluster.address):
        with open_tab(None) as tab, budgeted(job, tab), pytest.raises(BudgetReached) as reached:
            records.extend(examining.examiner_for(job).score(spec, job.program, job.splits.train, job.metric))
        assert (reached.value.limit, len(server.calls)) == ("lm_calls", 6) and records
        assert not [each for each in set(threading.enumerate()) - threads if "ThreadPoolExecutor" in each.name]
        list(cluster.spread(os._exit, [1]))


@pytest.mark.parametrize(
    ("cause", "said"), [("full", "no free node"), ("head", "head no longer answers"), ("user", None)]
)
def test_all_the_work_that_waits_for_a_worker_gives_up_at_once(ray_cluster, cause, said, monkeypatch):
    # Ray reads the fixture's environment when it is first imported.
    from honed.core.cluster import crew

    waiting, begun = crew.Crew(), threading.Event()
    monkeypatch.setattr(crew, "_LOOK_AGAIN", 0.01)
    monkeypatch.setattr(crew, "PATIENCE", 0 if cause == "full" else 600)
    monkeypatch.setattr(crew, "SILENCE", 0.01)
    monkeypatch.setattr(crew, "_places", begun.wait)
    monkeypatch.setattr(crew, "hired", lambda address: nullcontext(waiting))

    def items():
        yield 1
        if cause == "user":
            raise KeyboardInterrupt
        if cause == "head":
            waiting.keep_up()

    with pytest.raises(honed.HonedError if said else KeyboardInterrupt, match=said), cluster.joined("unused"):
        list(cluster.spread(abs, items(), lanes=2))
    begun.set()
    with pytest.raises(Halt):
        waiting.check()


def test_a_worker_removes_what_a_killed_one_left_on_its_node(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project))
    with patch.dict(os.environ):
        living, killed = Worker(1), Worker(1)
        killed._alive.release()
        homes = {Path(each._home) for each in (living, Worker(1))}
    assert set(project.glob("honed-worker-*")) == homes


def test_rag_on_a_real_model_gives_the_same_result_when_a_whole_node_is_lost(ray_cluster, afresh, monkeypatch):
    questions = [json.loads(line) for line in (SAMPLE / "questions.jsonl").read_text().splitlines()]
    rows = [each for each in questions if each["answers"]]
    Path("train.json").write_text(json.dumps(rows[:16]))
    Path("test.json").write_text(json.dumps(rows[-4:]))
    experiment = {"name": "desk", "program": "rag", "corpus": SAMPLE / "articles", "models": [READER]}
    experiment |= {"data": {"train": "train.json", "test": "test.json"}, "tune": ["knobs"], "metric": "f1"}
    experiment |= {"index": {"chunker": "structure", "chunk_tokens": 224, "prefix": "headings"}}
    experiment |= {"budget": {"lm_calls": 40}, "cross_validate": False}
    scored, counted, records = [], itertools.count(), examining.Examiner.score

    def noting(found):
        for record in found:
            scored.append((record.row.key, record.score, record.outputs()))
            yield record

    monkeypatch.setattr(examining.Examiner, "score", lambda *args: noting(records(*args)))
    afresh("here")
    local, expected = honed.compile(experiment), scored.copy()

    def killing(found):
        for record in noting(found):
            if next(counted) == 3:
                ray_cluster.remove_node(next(iter(ray_cluster.worker_nodes)), allow_graceful=False)
            yield record

    scored.clear()
    monkeypatch.setattr(examining, "until_outage", killing)
    afresh("there")
    spread = honed.compile(experiment, cluster=ray_cluster.address)

    assert len(ray_cluster.worker_nodes) == 1
    assert scored == expected
    assert len(scored) > 16
    assert outcome(spread) == outcome(local)
    assert any(score for _, score, _ in scored)


def test_an_address_with_no_cluster_is_named_at_once():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    done = cli("index", SAMPLE / "articles", "--out", "index", "--cluster", address)
    assert done.exit_code == 1
    assert f"The Ray cluster at {address} cannot be joined" in done.stderr
    assert not Path("index").exists()

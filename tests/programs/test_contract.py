"""What holds for every program, on real small models: compile, export, move, load, call."""

import asyncio
import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dspy
import pytest

import honed
from honed.core.files import jsonable
from honed.core.parts import fittables, walk
from honed.evaluation import records
from honed.evaluation.metrics import METRICS
from honed.experiments.references import open_bundle
from honed.experiments.results import Compiled
from honed.programs.interface import example_for, interface
from honed.retrieval.index import Index

from shop import write_project
from support import CHAT, READER, SAMPLE, mlflow_model, python

OWN_MODULE = """
from typing import Literal
import dspy

class Triage(dspy.Signature):
    \"\"\"Say what the message to the help desk is about.\"\"\"
    text: str = dspy.InputField()
    label: Literal["printing", "network"] = dspy.OutputField()

class Desk(dspy.Module):
    def __init__(self):
        self.triage = dspy.Predict(Triage)

    def forward(self, text):
        return self.triage(text=text)
"""

IN_A_NEW_PROCESS = """
import json, sys, honed
from honed.evaluation.records import outputs_of
program = honed.load("moved", trust=True)
outputs = [outputs_of(program(**inputs)) for inputs in json.loads(sys.argv[1])]
print(json.dumps([outputs, [name for name in ("torch", "mlflow", "transformers") if name in sys.modules]]))
"""

FLOORS = {"search": 80, "rag": 35, "router": 55, "own": 50, "tool_call": 50, "agent": 50, "assistant": 50}
FLOORS |= {"team": 50, "sql": 50}
READS = {"list_tickets", "service_status"}
ROWS = {"router": "two.json", "own": "two.json", "tool_call": "calls.json", "agent": "tasks.json"}
ROWS |= {"assistant": "test.json", "team": "tasks.json", "sql": "solved.json"}


@dataclass
class Built:
    kind: str
    result: Compiled
    program: dspy.Module
    folder: Path
    examples: list
    outputs: list


def calls():
    def tool(name, description, **kinds):
        properties = {key: {"type": kind} for key, kind in kinds.items()}
        return {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": properties, "required": [*kinds]},
        }

    tools = [
        tool("weather.forecast", "Get the weather forecast for a city.", city="string", days="integer"),
        tool("area_of_square", "Work out the area of a square.", side="number"),
    ]
    for number, city in enumerate(["Oslo", "Lima", "Accra", "Perth", "Kyoto", "Porto", "Quito", "Leeds"], start=2):
        asked = {
            f"Forecast the weather in {city} for {number} days": [("weather.forecast", {"city": city, "days": number})],
            f"What is the area of a square with sides of {number}.5 m?": [("area_of_square", {"side": number + 0.5})],
            f"Who founded {city}?": [],
        }
        for request, expected in asked.items():
            yield {"request": request, "tools": tools, "expected": [{"name": n, "arguments": a} for n, a in expected]}


def plain(outputs):
    """Each run of an agent, and each escalation, has an id of its own."""
    return {name: "" if name in ("run_id", "escalation") else value for name, value in outputs.items()}


def outputs_of(prediction):
    return plain(records.outputs_of(prediction))


def experiment(kind):
    if kind == "team":
        members = {"status": {"description": "Outages.", "tools": "service_*"}}
        members["desk"] = {"description": "Tickets.", "tools": "*_ticket*"}
        team = {"pattern": "supervisor", "members": members}
        return experiment("agent") | {"name": kind, "team": team, "optimizer": "none"}
    if kind == "assistant":
        return write_project() | {"models": [READER], "budget": {"lm_calls": 20}}
    if kind == "sql":
        data = {"train": SAMPLE / "shop" / "questions.jsonl", "test": SAMPLE / "shop" / "questions-test.jsonl"}
        Path("solved.json").write_text(json.dumps(list(map(json.loads, data["test"].read_text().splitlines()))))
        shop = {"database": SAMPLE / "shop" / "shop.sqlite", "data": data, "models": [READER]}
        # The examples here are called outside a scoring run, where a placeholder would stand for no customer.
        return {"name": kind, "program": kind, "budget": {"lm_calls": 2}, "personal_data": False, **shop}
    questions = [json.loads(line) for line in (SAMPLE / "questions.jsonl").read_text().splitlines()]
    Path("questions.json").write_text(json.dumps([each for each in questions if each["answers"]][:64]))
    with (SAMPLE / "messages.csv").open(encoding="utf-8") as file:
        Path("two.json").write_text(
            json.dumps([m for m in csv.DictReader(file) if m["label"] in ("printing", "network")])
        )
    Path("desk.py").write_text(OWN_MODULE)
    # Reads only, since a write would wait for approval here and be simulated when it is scored.
    tasks = [json.loads(line) for line in (SAMPLE / "tasks.jsonl").read_text().splitlines()]
    tasks = [each for each in tasks if "results" not in each and {c["name"] for c in each["expected"]} <= READS]
    Path("tasks.json").write_text(json.dumps([each | {"answers": []} for each in tasks]))
    for name in ("tools.py", "status.json"):
        shutil.copy(SAMPLE / name, name)
    Path("calls.json").write_text(json.dumps(list(calls())))
    small = {"budget": {"lm_calls": 120}}
    return {
        "search": {"program": "search", "corpus": SAMPLE / "articles", "data": "questions.json"}
        | {"budget": {"minutes": 0.15}},
        "rag": {"program": "rag", "corpus": SAMPLE / "articles", "data": "questions.json", "models": [READER]}
        | {"budget": {"lm_calls": 120, "minutes": 0.3}},
        "router": {"program": "router", "data": SAMPLE / "messages.csv"},
        "own": {"program": "desk:Desk", "data": "two.json", "models": [CHAT], **small},
        "tool_call": {"program": "tool_call", "data": "calls.json", "models": [CHAT], "budget": {"lm_calls": 30}},
        "agent": {"program": "agent", "tools": "tools.py", "data": "tasks.json", "models": [CHAT]}
        | {"include": ["status.json"], "budget": {"lm_calls": 20}},
    }[kind] | {"name": kind}


@pytest.fixture(scope="module", params=FLOORS)
def built(request, tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("HONED_HOME", raising=False)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        shutil.copytree(empty_store, ".honed")
        settings = experiment(request.param)
        result = honed.compile(settings)
        open_bundle(result.ref).export(folder / "exported")
        program = honed.load(result.ref)
        rows = json.loads(Path(ROWS.get(request.param, "questions.json")).read_text())
        Path("few.json").write_text(json.dumps(rows[:8]))
        scored = honed.evaluate(program, "few.json").records
    examples, outputs = [example_for(program, each.row) for each in scored], [plain(each.outputs()) for each in scored]
    return Built(request.param, result, program, folder, examples, outputs)


def inputs(built):
    return [example.inputs().toDict() for example in built.examples]


def test_it_does_its_job_on_rows_that_it_never_saw(built):
    assert built.result.compiled.errors == 0
    assert built.result.compiled.score >= FLOORS[built.kind]


def test_its_outputs_are_those_of_its_signature(built):
    signature = getattr(built.program, "signature", None)
    declared = list(signature.output_fields if signature else interface(built.program).outputs)
    # An assistant's are followed by those of the program that it chose.
    assert list(built.outputs[0])[: len(declared) if built.kind == "assistant" else None] == declared


def test_a_moved_export_predicts_the_same_in_a_new_process_without_torch_or_mlflow(built, project):
    shutil.copytree(built.folder / "exported", "moved")
    outputs, imported = python(IN_A_NEW_PROCESS, json.dumps(jsonable(inputs(built))))
    assert (list(map(plain, outputs)), imported) == (built.outputs, [])
    assert not [path for path in (project / ".honed").glob("*") if not path.name.startswith(("journal", "memory"))]


def test_mlflow_loads_it_in_a_folder_with_no_state(built, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{built.folder}/.honed/mlflow.db")
    [outputs] = mlflow_model(built.result.ref).predict(jsonable(inputs(built)[0]))
    assert plain(outputs) == built.outputs[0]


def test_the_bundle_holds_only_json_weights_and_source(built):
    suffixes = {path.suffix for path in (built.folder / "exported").rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".jsonl", ".npy", ".npz", ".faiss", ".py"}


def test_many_threads_get_the_same_predictions(built):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda given: outputs_of(built.program(**given)), inputs(built) * 2)) == built.outputs * 2


def test_it_can_be_awaited(built):
    assert outputs_of(asyncio.run(built.program.acall(**inputs(built)[0]))) == built.outputs[0]


def test_a_copy_works_and_shares_everything_heavy(built):
    copy = built.program.deepcopy()
    assert outputs_of(copy(**inputs(built)[0])) == built.outputs[0]

    def heavy(program):
        indexes = [id(item.snapshot) for _, item in walk(program) if isinstance(item, Index)]
        return indexes + [id(part.weights) for part in fittables(program).values()]

    assert heavy(copy) == heavy(built.program)


def test_stock_dspy_evaluate_accepts_it(built):
    result = dspy.Evaluate(devset=built.examples, metric=METRICS[built.result.metric], num_threads=3)(built.program)
    assert [outputs_of(prediction) for _, prediction, _ in result.results] == built.outputs


def test_a_stock_optimizer_accepts_it(built):
    optimizer = dspy.BootstrapFewShot(lambda *_: True, max_bootstrapped_demos=1, max_labeled_demos=0)
    prompted = [each for each in built.examples if built.kind != "tool_call" or "Forecast" in each.request]
    prompted = [each for each in prompted if built.kind not in ("agent", "team") or not each.expected]
    tuned = optimizer.compile(built.program, trainset=prompted[:3])
    # On an embedded model, sql prompts only once a compile has shown that it helps.
    prompts = built.program.predictors() and built.kind != "sql"
    assert sum(len(each.demos) for each in tuned.predictors()) == bool(prompts)
    assert list(outputs_of(tuned(**inputs(built)[0]))) == list(built.outputs[0])

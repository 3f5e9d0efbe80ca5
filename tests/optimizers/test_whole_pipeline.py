"""What the search does beyond turning one knob, with a scripted model."""

import json
import re
from pathlib import Path

import dspy
import pytest

import honed
from honed.experiments.references import open_bundle

from hurrying import few_traces  # noqa: F401
from support import ADVICE, SAMPLE, cli, doubler, doubling, helped, on_test, write_numbers

pytestmark = pytest.mark.usefixtures("store")


def many(server, **changes):
    """With enough dev rows to keep some from the race."""
    data = {"train": write_numbers("many.csv", range(200, 290)), "dev": write_numbers("dev.csv", range(300, 420))}
    return (experiment := doubler(server, **changes)) | {"data": experiment["data"] | data}


def fields(call):
    return list(call.body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", ()))


def reasoned(call, reasoning, answer):
    return json.dumps(dict.fromkeys(fields(call), reasoning) | {"answer": answer})


def test_two_changes_that_each_help_are_combined(server):
    server.answer = doubling(
        lambda call, number, style: style == "loud" if number % 2 else len(call.body["messages"]) > 2
    )
    result = honed.compile(many(server))
    assert (result.compiled.score, sorted(result.changes)) == (100, ["solve.demos: 0 -> 3", "style: plain -> loud"])


def test_a_hopeless_challenger_is_dropped_after_few_rows(server):
    server.answer = doubling(lambda call, number, style: style != "loud" and number % 5)
    honed.compile(many(server, tune="knobs"))
    assert sum("(loud)" in each.last for each in server.calls) == 24


def test_a_winner_of_the_race_that_fails_on_other_rows_is_not_chosen(server):
    server.answer = doubling(lambda call, number, style: style == "careful")
    honed.compile(many(server, tune="knobs"))
    raced = [int(re.search(r"double (\d+)", each.last)[1]) for each in server.calls if "(loud)" in each.last]
    server.answer = doubling(lambda call, number, style: (style == "careful") == (number in raced))
    assert honed.compile(many(server, tune="knobs", models=[server.entry("server/other")])).changes == []


def test_the_teacher_only_proposes_and_works_examples(server):
    server.answer = helped
    result = honed.compile(many(server, teacher=server.entry("server/teacher"), tune="instructions"))
    taught = [each for each in server.calls if each.body["model"] == "teacher"]
    assert (result.compiled.score, open_bundle(result.ref).spec.predictors["solve"].instructions) == (100, ADVICE)
    assert 1 < len(taught) < 6 and "The answer should be" in taught[1].text
    assert result.compiled_models == ["server/scripted"]


def test_a_teachers_runs_become_the_demos_of_a_step_that_has_no_labels(server):
    Path("doubler.py").write_text("import dspy\ndef Doubler():\n    return dspy.ChainOfThought('question -> answer')\n")

    def answer(call):
        number = re.search(r"double (\d+)", call.last)
        knows = number and (call.body["model"] == "teacher" or "as taught" in call.text)
        return reasoned(call, "as taught" if knows else "-", str(2 * int(number[1])) if knows else "?")

    server.answer = answer
    result = honed.compile(doubler(server, teacher=server.entry("server/teacher"), tune="demos"))
    assert (result.baseline.score, result.compiled.score, result.compiled_models) == (0, 100, ["server/scripted"])


@pytest.mark.parametrize(("module", "strategy"), [("Predict", "reasoned"), ("ChainOfThought", "direct")])
def test_it_finds_the_reasoning_strategy(server, module, strategy):
    Path("doubler.py").write_text(f"import dspy\ndef Doubler():\n    return dspy.{module}('question -> answer')\n")

    def answer(call):
        number, reasons = re.search(r"double (\d+)", call.last), len(fields(call)) > 1
        right = number and reasons == (strategy == "reasoned")
        return reasoned(call, "So.", str(2 * int(number[1])) if right else "?")

    server.answer = answer
    result = honed.compile(doubler(server, tune="strategies"))
    assert (result.compiled.score, result.changes[0].split(" -> ")[1]) == (100, strategy)
    assert honed.load(result.ref)(question="double 4").answer == "8"


def test_nearest_demos_are_chosen_for_each_input(server):
    topics = [
        "printer jam",
        "forgotten password",
        "broken laptop screen",
        "phishing email",
        "wifi outage",
        "new licence",
    ]
    rows = [
        {"question": f"Ticket {n}: {topic}", "answer": f"team{at}"}
        for n in range(30)
        for at, topic in enumerate(topics)
    ]
    Path("rows.json").write_text(json.dumps(rows))

    def answer(call):
        said = call.body["messages"][-2]["content"] if len(call.body["messages"]) > 2 else ""
        return json.dumps({"answer": (re.findall(r"team\d", said) or ["?"])[0]})

    server.answer = answer
    result = honed.compile(doubler(server, data="rows.json", tune="demos"))
    assert "solve.nearest: none -> 4" in result.changes
    assert honed.load(result.ref)(question="My wifi is out").answer == "team4"


GATED = """
import dspy, honed

class Doubler(dspy.Module):
    def __init__(self):
        self.sure = honed.Threshold(0.0)

    def forward(self, question):
        size = int(question.split()[1])
        return dspy.Prediction(answer="big" if self.sure.passes(size) else "small")
"""


def test_a_threshold_is_fitted_exactly(server):
    Path("doubler.py").write_text(GATED)
    Path("rows.json").write_text(
        json.dumps([{"question": f"is {n}", "answer": "big" if n > 137 else "small"} for n in range(400)])
    )
    result = honed.compile(doubler(server, data="rows.json", models=[]))
    assert abs(open_bundle(result.ref).spec.knobs["sure"] - 137.5) < 5
    assert (result.candidates, result.lm_calls) == (2, 0)


NARROW = """
import dspy, honed
from honed.programs.search import Search

class Doubler(dspy.Module):
    def __init__(self, index):
        self.search, self.width = Search(index), honed.Knob(30, choices=(60, 100, 5000))
        self.read = dspy.Predict("context, question -> answer")

    def forward(self, question):
        return self.read(context=self.search(query=question, k=2).hits[0].text[: self.width.value], question=question)
"""


def test_what_comes_before_the_prompt_is_settled_with_no_call(server):
    Path("doubler.py").write_text(NARROW)
    rows = [json.loads(line) for line in (SAMPLE / "questions.jsonl").read_text().splitlines()]
    known = {each["question"]: each["answers"][0] for each in rows if each["answers"]}
    Path("rows.json").write_text(json.dumps([each for each in rows if each["answers"]][::2]))
    server.answer = lambda call: json.dumps(
        {"answer": next((a for q, a in known.items() if q in call.last and a in call.last), "?")}
    )
    settings = {"data": "rows.json", "corpus": SAMPLE / "articles", "tune": "knobs", "budget": {"lm_calls": 100}}
    result = honed.compile(doubler(server, **settings))
    assert ("width: 30 -> 5000" in result.changes, result.verdict) == (True, "better")


def two_models(server, **changes):
    """The cheap model gets three numbers in four right, and knows which."""
    server.answer = doubling(lambda call, number, style: call.body["model"] == "dear" or number % 4)
    server.logprob = lambda call: -0.1 if int((re.findall(r"double (\d+)", call.last) or [0])[0]) % 4 else -2.0
    models = [
        server.entry(f"server/{name}", price={"input": price, "output": price})
        for name, price in {"dear": 40, "cheap": 1}.items()
    ]
    return many(server, models=models, tune="models", budget={"usd": 20}, **changes)


def test_the_cheapest_program_at_a_floor_is_a_cascade(server):
    result = honed.compile(two_models(server, objective={"min_score": 95}))
    assert (result.compiled.score, result.compiled_models) == (100, ["server/cheap", "server/dear"])
    assert result.compiled.usd < 0.3 * result.baseline.usd
    program = honed.load(result.ref)
    for number, models in [(3, ["cheap"]), (4, ["cheap", "dear"])]:
        server.calls.clear()
        assert dict(program(question=f"double {number}")) == {"answer": str(2 * number)}
        assert [each.body["model"] for each in server.calls] == models


def test_the_best_program_under_a_cost_limit(server):
    result = honed.compile(two_models(server, objective={"max_usd_per_1000": 0.1}))
    assert (result.compiled_models, result.compiled.score) == (["server/cheap"], 75)
    result = honed.compile(two_models(server, objective={"max_usd_per_1000": 0.001}))
    assert "does not meet the objective's max_usd_per_1000" in result.notes[-1]


def test_another_point_of_the_front_is_registered_with_no_search(server):
    experiment = two_models(server)
    assert honed.compile(experiment).compiled_models == ["server/dear"]
    points = json.loads(cli("front", "doubler", "--json").stdout)["points"]
    assert [each["usd"] for each in points] == sorted(each["usd"] for each in points)
    assert "(registered)" in cli("front", "doubler").stdout
    server.calls.clear()
    result = honed.compile(experiment, point=1)
    assert (result.compiled_models, result.version, result.front) == (["server/cheap"], 2, len(points))
    assert sum(not on_test(each) for each in server.calls) == 2
    with pytest.raises(honed.HonedError, match="has points 1 to"):
        honed.compile(experiment, point=9)


NESTED = """
import dspy, honed
from honed.programs.router import Router

class Solver(dspy.Module):
    def __init__(self):
        self.style, self.solve = honed.Knob("plain", choices=("careful", "loud")), dspy.Predict("question -> answer")

    def forward(self, question):
        return self.solve(question=f"{question} ({self.style.value})")

class Doubler(dspy.Module):
    def __init__(self, encoder):
        self.route, self.solver = Router(encoder), Solver()

    def forward(self, question):
        is_sum = self.route(text=question).intent == "sums"
        return self.solver(question=question) if is_sum else dspy.Prediction(answer="Hi")
"""


def test_a_nested_program_is_compiled_part_by_part_on_each_parts_labels(server):
    Path("doubler.py").write_text(NESTED)
    Path("routes.csv").write_text(
        "text,label\n" + "".join(f"double {n},sums\nhello there {n},chat\n" for n in [101, *range(500, 520)])
    )
    parts = {
        "route": "routes.csv",
        "solver": {"data": write_numbers("sums.csv", range(600, 660)), "metric": "exact_match"},
    }
    server.answer = doubling(lambda call, number, style: style == "careful")
    result = honed.compile(doubler(server, parts=parts))
    assert (result.compiled.score, "solver.style: plain -> careful" in result.changes) == (100, True)
    assert "double 6" in next(each.last for each in server.calls if "(careful)" in each.last)
    assert "routes.csv has 1 test row, which" in result.notes[0]
    assert honed.load(result.ref)(question="hello there").answer == "Hi"
    with pytest.raises(honed.HonedError, match='Did you mean "route"'):
        honed.compile(doubler(server, parts={"rout": "routes.csv"}))


def test_a_warm_start_keeps_what_still_fits_and_scores_no_row_that_it_was_tuned_on(server):
    server.answer = doubling(lambda call, number, style: style == "careful")
    honed.compile(doubler(server))
    changed = doubler(
        server, start_from="doubler@candidate", models=[server.entry("server/new")], budget={"lm_calls": 45}
    )
    changed["data"] = {
        "train": write_numbers("new.csv", range(500, 560)),
        "test": write_numbers("t.csv", [1, 2, *range(101, 131)]),
    }
    result = honed.compile(changed)
    assert (result.changes, result.compiled_models, result.rows["test"]) == (
        ["style: plain -> careful"],
        ["server/new"],
        30,
    )
    assert open_bundle(result.ref).tuned > open_bundle("doubler/1").tuned


def test_it_is_a_teleprompter_for_any_module(server):
    server.answer = helped
    examples = [dspy.Example(question=f"double {n}", answer=str(2 * n)).with_inputs("question") for n in range(60)]
    optimizer = honed.Auto(
        lambda gold, said: gold.answer == said.answer, models=[server.entry()], budget={"lm_calls": 150}
    )
    student = dspy.Predict("question -> answer")
    tuned = optimizer.compile(student, trainset=examples)
    assert isinstance(optimizer, dspy.teleprompt.Teleprompter) and len(server.calls) == optimizer.lm_calls <= 150
    assert (tuned(question="double 100").answer, student.demos, type(student)) == ("200", [], dspy.Predict)
    assert not list(Path(".honed").glob("replies*"))

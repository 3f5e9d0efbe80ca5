"""Modules as users write them."""

import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import honed

from support import DOUBLER, cli, doubler, doubling

pytestmark = pytest.mark.usefixtures("store")


def compile_own(server, source, rows=None, **changes):
    Path("doubler.py").write_text("import dspy, honed\n" + dedent(source))
    if rows:
        Path("rows.json").write_text(json.dumps(rows))
        changes["data"] = "rows.json"
    else:
        server.answer = doubling(lambda *_: True)
    return honed.compile(doubler(server, **changes))


def test_inputs_and_labels_arrive_in_their_declared_types(server):
    source = """
        import enum, pydantic

        class Ticket(pydantic.BaseModel):
            subject: str

        class Team(enum.Enum):
            IT = "it"
            HR = "hr"

        class Route(dspy.Signature):
            subject: str = dspy.InputField()
            team: Team = dspy.OutputField()

        class Doubler(dspy.Module):
            def __init__(self):
                self.route = dspy.Predict(Route)

            def forward(self, ticket: Ticket, note: str):
                return self.route(subject=ticket.subject + note)

        def same(row, got):
            return row.team is got.team
    """
    server.answer = lambda call: '{"team": "it"}'
    rows = [{"ticket": {"subject": f"laptop {n}"}, "note": "", "team": "IT"} for n in range(12)]
    result = compile_own(server, source, rows, metric="doubler:same")
    assert result.compiled.score == 100
    shown = cli("run", result.ref, '{"ticket": {"subject": "x"}, "note": "y"}', "--json").stdout
    assert json.loads(shown) == {"team": "it"}


def test_a_row_with_a_blank_label_is_named(server):
    with pytest.raises(honed.HonedError, match='row 2: "answer" is empty'):
        compile_own(server, DOUBLER, [{"question": "a", "answer": "1"}, {"question": "b", "answer": ""}])


def test_refine_can_retry_with_its_advice(server):
    source = """
        def right(inputs, got):
            return float(got.answer == "yes")

        class Doubler(dspy.Module):
            def __init__(self):
                self.solve = dspy.Refine(dspy.Predict("question -> answer"), N=2, reward_fn=right, threshold=1)

            def forward(self, question):
                return self.solve(question=question)
    """
    advice = json.dumps({"discussion": "-", "advice": {"self": "Say yes."}})
    server.answer = lambda call: (
        advice if "discussion" in call.text else json.dumps({"answer": "yes" if "Say yes." in call.last else "no"})
    )
    rows = [{"question": str(n), "answer": "yes"} for n in range(8)]
    assert compile_own(server, source, rows, optimizer="none").compiled.score == 100


def test_a_predictor_made_inside_forward_uses_the_first_model(server):
    source = """
        class Doubler(dspy.Module):
            def forward(self, question):
                return dspy.Predict("question -> answer")(question=question + " (plain)")
    """
    assert compile_own(server, source).compiled.score == 100


def test_a_module_can_build_on_search_and_be_given_the_corpus(server):
    source = """
        from honed.programs.search import Search

        class Doubler(dspy.Module):
            def __init__(self, index):
                self.documents, self.chunks = Search(index), Search(index, passages=True)

            def forward(self, question):
                found = [len(part(query=question, k=3).hits) for part in (self.documents, self.chunks)]
                return dspy.Prediction(found=found)
    """
    Path("long.md").write_text("The committee met and nothing happened. " * 200)
    rows = [{"question": f"committee {n}", "found": [1, 3]} for n in range(8)]
    Path("cases.json").write_text(json.dumps([{"question": "committee", "found": [1, 3]}]))
    assert compile_own(server, source, rows, corpus="long.md", must_pass="cases.json").compiled.score == 100


def test_a_bundles_helpers_never_meet_the_apps_or_another_versions(server):
    source = DOUBLER + "\n    def word(self):\n        import helper\n        return helper.WORD\n"
    for word in ("one", "two"):
        Path("helper.py").write_text(f"WORD = {word!r}")
        compile_own(server, source, optimizer="none")
    first, second = honed.load("doubler/1"), honed.load("doubler/2")
    assert (first.word(), second.word()) == ("one", "two")
    assert {"helper", "doubler"}.isdisjoint(sys.modules)


@pytest.mark.parametrize(
    ("addition", "changes", "message"),
    [
        ("def typo(row, got):\n    return row.answr", {"metric": "doubler:typo"}, "The metric failed: AttributeError"),
        ("Doubler.forward = lambda self, question: 'text'", {}, "forward returned a str"),
        ("Doubler.forward = lambda self, question: dspy.LM('ollama/m', api_base='URL')(question)", {}, "its own LM"),
        ("Doubler.fit = lambda *_: 1 / 0\nDoubler.__init__ = lambda self: setattr(self, 'weights', 1)", {}, "Fitting"),
        ("Doubler.fit = lambda *_: None\nDoubler.__init__ = lambda self: setattr(self, 'weights', 1)", {}, "must be"),
    ],
    ids=["metric", "plain text", "own lm", "fit", "weights"],
)
def test_a_mistake_in_the_code_stops_the_compile_early(server, addition, changes, message):
    with pytest.raises(honed.HonedError, match=message):
        compile_own(server, f"{DOUBLER}\n{addition.replace('URL', server.url)}", **changes)
    assert len(server.calls) <= 25

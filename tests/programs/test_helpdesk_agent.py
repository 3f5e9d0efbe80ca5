"""The sample agent on the default embedded model, as a new user gets it."""

import shutil
from pathlib import Path

import pytest

import honed
from honed.experiments.scaffold import init


@pytest.fixture(scope="module")
def folder(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("helpdesk")
    shutil.copytree(empty_store, folder / ".honed")
    init(folder)
    experiment = folder / "agent.yaml"
    rows = (folder / "tasks.jsonl").read_text().splitlines(keepends=True)
    # The model runs on each test row, so there are few.
    (folder / "few.jsonl").write_text("".join(rows[::17]))
    (folder / "tasks.jsonl").write_text("".join(each for at, each in enumerate(rows) if at % 17))
    settings = experiment.read_text().replace("data: tasks.jsonl", "data: {train: tasks.jsonl, test: few.jsonl}")
    experiment.write_text(settings + "optimizer: none\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HONED_HOME", str(folder / ".honed"))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        assert honed.compile(experiment).compiled.errors == 0
    assert not (folder / ".honed" / "tickets.sqlite").exists()
    return folder


@pytest.fixture
def agent(folder, monkeypatch, request):
    monkeypatch.chdir(folder)
    with honed.caller(request.node.name):
        yield honed.load("helpdesk-agent@candidate")


def called(result):
    return [step.action.name for step in result.steps]


def test_a_greeting_calls_no_tool(agent):
    result = agent(request="Hello, good to meet you!")
    assert (called(result), result.status, bool(result.answer)) == ([], "done", True)


def test_a_policy_question_searches(agent):
    result = agent(request="What is the minimum length of a password?")
    assert called(result) == ["search_knowledge"]
    assert "14" in result.answer


def test_a_ticket_is_created_only_after_approval(agent):
    result = agent(request="Please open an urgent ticket, my laptop's battery is swelling")
    [waiting] = result.approvals
    assert (waiting.name, waiting.arguments["priority"]) == ("create_ticket", "urgent")
    assert "swelling" not in agent(request="List all of my tickets").answer
    with honed.caller():
        assert "Created ticket T-" in honed.approve(waiting.id).answer
    assert "swelling" in agent(request="List all of my tickets").steps[0].observation.text


def test_a_missing_argument_is_asked_for_and_the_reply_is_understood(agent):
    asked = agent(request="Please close my ticket")
    assert (asked.reason, called(asked), "ticket id" in asked.answer) == ("asked", [], True)
    history = [{"role": "user", "content": "Please close my ticket"}, {"role": "assistant", "content": asked.answer}]
    [waiting] = agent(request="t-77", history=history).approvals
    assert (waiting.name, waiting.arguments) == ("close_ticket", {"ticket_id": "T-77"})


def test_a_failing_tool_is_explained(agent):
    board = Path("status.json")
    board.rename("moved.json")
    try:
        result = agent(request="Is the VPN having an outage?")
    finally:
        Path("moved.json").rename(board)
    assert result.answer.startswith('I could not use "service status".')
    assert "No such file" in result.answer and "/" not in result.answer

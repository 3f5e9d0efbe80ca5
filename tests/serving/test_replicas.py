"""Two `honed serve` processes with folders of their own, on one real PostgreSQL and one real `mlflow server`."""

import shutil
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from a2a.utils import errors

import honed
from honed.experiments import tracking
from honed.experiments.gate import promote
from honed.memory.turns import Turns

from hosting import SECRET, Inbox, Process, at_once, bearer, eventually, listening
from shop import REFUND, says, write_project
from speaking import A2a, answer, keys, state, waiting
from support import call, cli, script

PASSWORD = "hunter2-hunter2"


@pytest.fixture(scope="module")
def team(tmp_path_factory, empty_store, lasting_model, postgres_server):
    """Both replicas start at the same moment, on a database with no tables."""
    folder = tmp_path_factory.mktemp("team")
    shutil.copytree(empty_store, folder / "mlflow")
    mlflow = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        shared = {
            "MLFLOW_TRACKING_URI": stack.enter_context(listening([*mlflow, "--port"], cwd="mlflow")),
            "HONED_STORE": postgres_server.database().replace("owner", f"owner:{PASSWORD}"),
        }
        for name, value in {**shared, "HONED_HOME": "compiler", "HOOK": SECRET}.items():
            patch.setenv(name, value)
        experiment, lasting_model.answer = write_project(), says("30 days")
        Path("tools.py").write_text(Path("tools.py").read_text() + REFUND)
        for rules in ("Be brief.", "Be kind."):
            honed.compile(experiment | {"models": [lasting_model.entry()], "optimizer": "none", "rules": rules})
        assert promote("shop/1", force="the first").promoted
        inbox = stack.enter_context(Inbox())
        settings = {"keys": keys(patch), "webhook": inbox.hook, "follow_seconds": 0.5}
        settings |= {"limits": {"user_requests_per_minute": 5}, "traces": {"sample": 1, "per_second": 100}}
        Path("serve.yaml").write_text(yaml.safe_dump(settings))
        replicas = []
        for name in ("one", "two"):
            Path(name).mkdir()
            patch.setenv("HONED_HOME", str(folder / name / ".honed"))
            replicas.append(stack.enter_context(Process("shop", "--trust", "--config", "../serve.yaml", cwd=name)))
        for each in replicas:
            each.wait_until_ready()
        patch.undo()
        yield SimpleNamespace(folder=folder, shared=shared, replicas=replicas, inbox=inbox)


@pytest.fixture
def both(team, monkeypatch, model):
    """The replicas. The test itself is a third machine."""
    for name, value in team.shared.items():
        monkeypatch.setenv(name, value)
    return team.replicas


def propose(replica, model, order):
    model.answer = script(call("refund_order", order_id=order), "That is settled.")
    return replica.run("ANN", text=f"Refund order {order}").json()["approvals"][0]["id"]


def approve(replica, approval):
    return replica.http.post(f"/v1/approvals/{approval}", json={"action": "approve"}, headers=bearer("BOSS"))


def refunds(team, order):
    return [line for file in team.folder.glob("*/refunded.txt") for line in file.read_text().split()].count(order)


def test_turns_at_once_on_both_lose_nothing_and_either_goes_on_with_the_conversation(both):
    said = {"order": "48213", "ticket": "T-77120", "invoice": "INV-5531", "booking": "BK-90417"}

    def tell(at):
        name = [*said][at]
        return both[at % 2].run("ANN", text=f"My {name} number is {said[name]}", conversation="c\0").status_code

    assert at_once(tell, range(4)) == [200] * 4
    for at, (name, value) in enumerate(said.items()):
        assert value in both[1 - at % 2].run("ANN", text=f"What is my {name} number?", conversation="c\0").text
    assert "48213" not in both[0].run("BOB", text="What is my order number?", conversation="c\0").text
    [kept] = honed.UserData("ann", tenant="north").conversations()
    assert [each["role"] for each in kept["messages"]] == ["user", "assistant"] * 8


def test_an_approval_sent_to_both_at_once_runs_once_and_is_announced_once(both, team, model):
    approval = propose(both[0], model, "7001")
    [seen] = both[1].http.get("/v1/approvals", headers=bearer("BOSS")).json()["approvals"]
    assert seen["id"] == team.inbox.got("approval.waiting")["id"] == approval
    statuses = at_once(lambda replica: approve(replica, approval).status_code, both * 3)
    assert (sorted(statuses), refunds(team, "7001")) == ([200, *[409] * 5], 1)
    assert team.inbox.got("run.finished")["answer"] == "That is settled."


def test_a_conversation_that_both_escalate_at_once_waits_for_one_person(both):
    replies = at_once(lambda each: each.run("BOB", text="I want to talk to a person", conversation="e"), both * 3)
    assert [each.json().get("route") for each in replies] == ["escalate"] * 6
    assert [each.conversation for each in honed.escalations()] == ["e"]


def test_feedback_finds_a_turn_that_the_other_answered(both, model):
    model.answer = says("30 days")
    turn = both[0].run("ANN", text="How long do I have to return shoes?").json()["honed"]["id"]
    feedback = {"id": turn, "rating": "down", "comment": "Too\0 short"}
    eventually(lambda: both[1].http.post("/v1/feedback", json=feedback, headers=bearer("ANN")).is_success)
    assert [each.comment for each in Turns.current().find("shop", rating="down")] == ["Too\0 short"]


def test_a_rate_limit_covers_both(both):
    replies = at_once(lambda each: each.http.get("/v1/status", headers=bearer("APP") | {"Honed-User": "u"}), both * 4)
    assert sorted(each.status_code for each in replies) == [200] * 5 + [429] * 3


def test_an_a2a_message_sent_to_both_starts_one_task_that_either_can_finish(both, team, model):
    clients, model.answer = [A2a(each, "BOSS") for each in both], script(call("refund_order", order_id="7002"), "Done.")
    first, second = at_once(lambda client: client.send("Refund order 7002", message_id="m"), clients)
    assert (first.id, waiting(first)) == (second.id, waiting(second)) and len(model.calls) == 1
    done = at_once(lambda client: client.send({"action": "approve"}, on=first, message_id="yes"), clients)
    assert [(state(each), answer(each)) for each in done] == [("completed", "Done.")] * 2
    assert refunds(team, "7002") == 1

    model.answer = says("30 days")
    asked = clients[0].send("How long do I have to return shoes?")
    assert answer(clients[1].get(asked)) == "30 days"
    assert {each.id for each in clients[1].list().tasks} == {first.id, asked.id}
    with pytest.raises(errors.TaskNotFoundError):
        A2a(both[1], "ANN").get(asked)


def test_an_a2a_task_at_work_on_one_is_cancelled_on_the_other(both, model):
    thinking, cancelled = threading.Event(), threading.Event()
    model.answer = lambda asked: [thinking.set(), cancelled.wait(60), call("refund_order", order_id="7003")][-1]
    task, other = A2a(both[0], "BOB", polling=True).send("Refund order 7003"), A2a(both[1], "BOB")
    try:
        assert thinking.wait(60) and (state(other.get(task)), state(other.cancel(task))) == ("working", "canceled")
    finally:
        cancelled.set()


def test_forgetting_a_user_reaches_both_and_the_traces(both, model):
    def traced():
        place = [(client := tracking.connect()).get_experiment_by_name("shop").experiment_id]
        found = client.search_traces(locations=place, filter_string="tags.arm = 'champion'", include_spans=False)
        return {each.info.tags["turn"] for each in found}

    task = A2a(both[0], "APP").send("My order number is 31337", context_id="f")
    own, other = (both[1].run(key, text="thanks a lot").json()["honed"]["id"] for key in ("APP", "ANN"))
    eventually(lambda: {own, other} <= traced(), 60)
    assert "1 conversation" in cli("forget", "--user", "app").stdout
    assert {own, other} & traced() == {other}
    assert "31337" not in both[1].run("APP", text="What is my order number?", conversation="f").text
    with pytest.raises(errors.TaskNotFoundError):
        A2a(both[0], "APP").get(task)


def test_a_promotion_reaches_both_and_a_run_from_before_it_still_ends(both, team, model):
    approval = propose(both[0], model, "7004")
    assert promote("shop/2", force="a test", trust=True).promoted
    for each in both:
        eventually(lambda each=each: each.run("BOB", text="hello").json()["honed"]["version"] == "shop/2", 60)
    # On another machine, the folder that the run began in would not be there.
    shutil.rmtree(team.folder / "one/.honed/downloads")
    assert (approve(both[1], approval).json()["status"], refunds(team, "7004")) == ("done", 1)
    assert team.inbox.got("version.changed") == {"version": "shop/2", "previous": "shop/1"}


def test_while_postgres_restarts_nothing_is_run_or_lost(both, team, model, postgres_server):
    def ask(replica, text):
        return replica.run("ANN", text=text, conversation="r")

    approval = propose(both[1], model, "7005")
    ask(both[0], "My order number is 60606")
    postgres_server.stop()
    try:
        refused = [ask(both[1], "What is my order number?"), approve(both[0], approval)]
        assert [(each.status_code, each.json()["error"]["code"]) for each in refused] == [
            (503, "store_unavailable")
        ] * 2
        assert both[0].run("ANN", text="hello").is_success and not refunds(team, "7005")
    finally:
        postgres_server.start()
    assert all("60606" in ask(each, "What is my order number?").text for each in both)
    assert (approve(both[0], approval).json()["status"], refunds(team, "7005")) == ("done", 1)


def test_in_the_end_no_event_came_twice_and_no_replica_has_a_store_or_the_password(both, team):
    at_once(Process.stop, both)
    assert len({*team.inbox.tries}) == len(team.inbox.tries) == len({str(each) for each in team.inbox.events})
    assert team.inbox.types.count("version.changed") <= 1
    files = [each for each in team.folder.rglob("*") if each.is_file()]
    assert not [each for each in files if PASSWORD.encode() in each.read_bytes()]
    assert not list(team.folder.glob("*/.honed/*.sqlite"))
    assert not [each.said for each in both if "Traceback" in each.said or "is shared" in each.said]

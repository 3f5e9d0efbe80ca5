"""`honed.load` in an app's threads, in asyncio, and under a notebook's running loop."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import honed
from honed.core.errors import Cancelled
from honed.core.run import running
from honed.programs.base import Stage

from shop import says
from support import agent_on, call, doubler, doubling, python, script, statuses

UNDER_A_LOOP = """
import asyncio, json, logging, os, signal, sys
import alembic, dspy, mlflow, sqlalchemy
from opentelemetry import metrics, trace
import honed, honed.core

def state():
    names, fluent = ("", "mlflow", "dspy", "httpx", "sqlalchemy", "alembic", "app"), mlflow.tracking.fluent
    loggers = {name: logging.getLogger(name) for name in names}
    found = {
        **{f"dspy {name}": value for name, value in dspy.settings.config.items()},
        **{f"variable {name}": value for name, value in os.environ.items()},
        **{f"logger {name}": (each.level, each.handlers, each.disabled) for name, each in loggers.items()},
        "dspy owner": sys.modules["dspy.dsp.utils.settings"].config_owner_thread_id,
        "dspy history": sys.modules["dspy.clients.base_lm"].GLOBAL_HISTORY,
        "stores": (mlflow.is_tracking_uri_set(), mlflow.get_tracking_uri(), mlflow.get_registry_uri()),
        "runs": (mlflow.active_run(), fluent._last_active_run_id.get(), fluent._active_experiment_id),
        "model": mlflow.get_active_model_id(),
        "telemetry": (trace.get_tracer_provider(), metrics.get_meter_provider()),
        "folder": os.getcwd(),
        "path": sys.path,
        "interrupt": id(signal.getsignal(signal.SIGINT)),
        "loops": asyncio.get_event_loop_policy(),
    }
    return {name: repr(value) for name, value in found.items()}

async def cell():
    dspy.configure(lm=dspy.LM("openai/the-app-s-own", api_base="http://127.0.0.1:1"))
    before = state()
    program = honed.load(honed.compile(json.loads(sys.argv[1])).ref)
    answers = [program(question="double 4").answer, (await program.acall(question="double 5")).answer]
    answers.append(honed.approve(honed.load("shop")(text="Cancel order 7777").approvals[0].id).answer)
    after = state()
    print(json.dumps([answers, [name for name in before | after if before.get(name) != after.get(name)]]))

asyncio.run(cell())
"""


def test_compiling_loading_and_calling_under_a_running_loop_change_no_global_setting(shop, model, server):
    server.answer, model.answer = doubling(lambda *_: True), script(call("cancel_order", order_id="7777"), "Done.")
    experiment = json.dumps(doubler(server, optimizer="gepa", budget={"lm_calls": 60}), default=str)
    assert python(UNDER_A_LOOP, experiment) == [["8", "10", "Done."], []]
    assert not Path("mlflow.db").exists() and not Path("mlruns").exists()


def test_many_threads_load_at_once_where_nothing_has_been_downloaded(shop, model, project, monkeypatch):
    honed.load(shop)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/.honed/mlflow.db")
    monkeypatch.setenv("HONED_HOME", "another-machine")
    model.answer, together = says("09:00"), threading.Barrier(6)

    def ask(_):
        together.wait()
        return honed.load(shop, trust=True)(text="When does the shop open?").citations[0].doc_id

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(6))) == ["hours.md"] * 6


def test_threads_that_load_different_versions_each_get_their_own_code(echo):
    numbers = [1, 2, 3] * 4
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda number: honed.load(f"echo/{number}")(text="a").edition, numbers)) == numbers


def test_concurrent_tasks_keep_their_callers_apart_and_leave_the_app_s_pool_free(echo):
    program = honed.load(echo)

    async def ask(user):
        with honed.caller(user):
            await asyncio.sleep(0)
            return (await program.acall(text="wait")).who[0]

    async def app():
        tasks = [asyncio.create_task(ask(f"user {number}")) for number in range(40)]
        await asyncio.sleep(0.01)
        try:
            return await asyncio.wait_for(asyncio.to_thread(Path("go").touch), 20) or await asyncio.gather(*tasks)
        finally:
            Path("go").touch()

    assert asyncio.run(app()) == [f"user {number}" for number in range(40)]


def test_cancelling_a_task_cancels_its_run_and_no_other(echo):
    program, began, ended = honed.load(echo), threading.Semaphore(0), threading.Event()

    class Asking(Stage):
        def forward(self):
            began.release()
            try:
                return program(text="wait")
            except Cancelled:
                ended.set()
                raise

    async def app():
        with honed.caller("ann"):
            left, stays = asyncio.create_task(Asking().acall()), asyncio.create_task(program.acall(text="wait"))
        await asyncio.to_thread(began.acquire)
        left.cancel()
        stopped = await asyncio.to_thread(ended.wait, 20)
        Path("go").touch()
        return stopped, (await stays).answer

    assert asyncio.run(app()) == (True, "wait")


def test_an_awaited_call_ends_with_the_run_around_it(echo):
    program = honed.load(echo)
    with running() as outer, pytest.raises(Cancelled):
        threading.Timer(0.05, outer.cancelled.set).start()
        asyncio.run(program.acall(text="wait"))


def test_async_tools_and_rules_work_in_a_plain_call_under_a_running_loop(server):
    async def agrees(amount):
        await asyncio.sleep(0)
        return True

    async def pretend(amount):
        return f"Would pay {amount}."

    @honed.tool(approval="auto", allow=agrees, simulate=pretend)
    async def pay(amount: int) -> str:
        """Pay."""
        await asyncio.sleep(0)
        return f"Paid {amount}."

    async def cell():
        real = agent_on(server, [pay], call("pay", amount=5), "Paid.")(request="Pay 5")
        with honed.simulated():
            return real, agent_on(server, [pay], call("pay", amount=5), "Paid.")(request="Pay 5")

    real, simulated = asyncio.run(cell())
    assert (statuses(real), real.steps[0].observation.text) == (["ok"], "Paid 5.")
    assert simulated.steps[0].observation.text == "Would pay 5."

"""Projects that are compiled once, and copied into each test's folder."""

import shutil
from pathlib import Path

import pytest

import honed

from shop import REFUND, write_project
from support import Server

ECHO = '''
import time
from pathlib import Path

import dspy, honed
from honed.core.run import current_run

EDITION = {edition}

@honed.tool(effect="write", approval="auto")
def jot(text: str) -> str:
    """Write a note."""
    with Path("notes.txt").open("a") as file:
        file.write(f"{{EDITION}} {{text}}\\n")
    return "Noted."

class Echo(dspy.Module):
    """Say it back."""

    signature = dspy.Signature("text -> answer, who: list, edition: int")

    def __init__(self):
        if Path(f"unloadable-{{EDITION}}").exists():
            raise RuntimeError("It cannot start.")

    def forward(self, text: str, times: int = 1):
        caller = current_run().caller
        if text == "fail" or Path(f"failing-{{EDITION}}").exists():
            raise RuntimeError("/srv/private is unreadable")
        if Path(f"slow-{{EDITION}}").exists():
            time.sleep(0.1)
        if text == "jot":
            jot(text)
        while text == "wait" and not Path("go").exists():
            current_run().check()
            time.sleep(0.01)
        who = [caller.user, sorted(caller.roles), caller.tenant]
        return dspy.Prediction(answer=text * times, who=who, edition=EDITION)
'''


def _compiled(tmp_path_factory, empty_store, make):
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("HONED_HOME", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        shutil.copytree(empty_store, ".honed")
        make()
    return folder


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("HONED_API_KEY", raising=False)


@pytest.fixture(scope="session")
def lasting_model():
    with Server() as running:
        yield running


@pytest.fixture
def model(lasting_model):
    """The scripted model behind `shop`, as new."""
    fresh = Server()
    fresh._http.server_close()
    vars(lasting_model).update({name: value for name, value in vars(fresh).items() if name not in ("_http", "url")})
    return lasting_model


@pytest.fixture(scope="session")
def shop_project(tmp_path_factory, empty_store, lasting_model):
    from honed.experiments.gate import promote

    from shop import says

    def make():
        experiment, lasting_model.answer = write_project(), says("30 days")
        Path("tools.py").write_text(Path("tools.py").read_text() + REFUND)
        honed.compile(experiment | {"models": [lasting_model.entry()], "optimizer": "none"})
        assert promote("shop", force="the first").promoted

    return _compiled(tmp_path_factory, empty_store, make)


@pytest.fixture
def shop(shop_project, project, model):
    """The name of an assistant with a read, a write that its caller confirms, and one for a manager."""
    shutil.copytree(shop_project / ".honed", project / ".honed")
    return "shop"


@pytest.fixture(scope="session")
def echo_project(tmp_path_factory, empty_store):
    from honed.experiments.gate import promote

    def make():
        for name, words in (("train.csv", range(12)), ("test.csv", range(20, 30))):
            Path(name).write_text("text,answer\n" + "".join(f"word {n},word {n}\n" for n in words))
        data = {"train": "train.csv", "test": "test.csv"}
        for edition in (1, 2, 3):
            Path("echo.py").write_text(ECHO.format(edition=edition))
            honed.compile({"name": "echo", "program": "echo:Echo", "data": data, "optimizer": "none"})
        assert promote("echo/1", force="the first").promoted

    return _compiled(tmp_path_factory, empty_store, make)


@pytest.fixture
def echo(echo_project, project):
    """The name of a module that calls no model, in three versions: 1 is the champion, and 3 the candidate."""
    shutil.copytree(echo_project / ".honed", project / ".honed")
    return "echo"

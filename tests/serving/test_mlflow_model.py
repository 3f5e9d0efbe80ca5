"""A registered version is a model that MLflow itself can load and serve."""

import getpass
import json
import shutil
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server

import honed
from honed.experiments import tracking
from honed.experiments.references import open_bundle

from shop import says
from support import Fault, call, mlflow_model, script


def invoked(model, **body):
    """What `mlflow models serve` does with a request to /invocations."""
    reply = scoring_server.invocations(json.dumps(body), "application/json", model, model.metadata.get_input_schema())
    return json.loads(reply.response)["predictions"]


def test_a_table_a_row_and_a_list_of_rows_are_taken_by_alias_or_number(echo):
    champion, third = mlflow_model("echo@champion"), mlflow_model("echo/3")
    rows = [{"text": "a", "times": 2}, {"text": "b"}]
    assert champion.predict(rows[0]) == [{"answer": "aa", "who": [None, [], None], "edition": 1}]
    tables = [third.predict(given) for given in (rows, pd.DataFrame(rows))]
    tables += [invoked(third, **{form: rows}) for form in ("inputs", "dataframe_records")]
    assert [[(row["answer"], row["edition"]) for row in each] for each in tables] == [[("aa", 3), ("b", 3)]] * 4
    assert champion.metadata.get_input_schema().required_input_names() == ["text"]
    assert champion.metadata.get_output_schema().input_names() == ["answer", "who", "edition"]


def test_only_the_app_s_own_code_can_say_who_calls(echo):
    model, claims = mlflow_model("echo/1"), {"user": "ann", "roles": ["admin"], "tenant": "north"}
    assert invoked(model, inputs=[{"text": "a", **claims}], params=claims)[0]["who"] == [None, [], None]
    with honed.caller("ann"):
        assert model.predict({"text": "a"})[0]["who"] == ["ann", [], None]


def test_a_moved_project_s_assistant_works_from_a_folder_with_no_state(shop, model, project, monkeypatch):
    shutil.move(".honed", "moved")
    monkeypatch.setenv("HONED_HOME", "moved")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/moved/mlflow.db")
    assert open_bundle(shop).folder.is_relative_to(project / "moved")
    monkeypatch.delenv("HONED_HOME")
    Path("app").mkdir()
    monkeypatch.chdir("app")
    loaded, model.answer = mlflow_model("shop@champion"), says("6 euros")
    earlier = [{"role": "user", "content": "How much is shipping to Germany?"}, {"role": "assistant", "content": "8"}]
    asked = {"text": "How much does shipping to France cost?", "conversation": earlier}
    for [reply] in (loaded.predict(asked), invoked(loaded, inputs=asked)):
        assert reply["citations"][0]["doc_id"] == "shipping.md"
    with pytest.raises(mlflow.MlflowException, match="conversation"):
        loaded.predict(asked | {"conversation": [{"content": "Who said it?"}]})
    mixed = [asked, asked | {"conversation": "c"}, {"text": asked["text"]}]
    assert len(invoked(loaded, instances=[{"text": "hello"}, {"text": "thanks a lot"}])) == 2
    assert [each["route"] for each in (*loaded.predict(mixed), *invoked(loaded, inputs=mixed))] == ["rag"] * 6

    model.answer = script(call("cancel_order", order_id="7777"), "That is settled.")
    [paused] = loaded.predict({"text": "Cancel order 7777"})
    assert loaded.unwrap_python_model().program.agent.origin["ref"] == "shop/1"
    assert honed.approve(paused["approvals"][0]["id"], trust=True).answer == "That is settled."
    model.answer = lambda asked: Fault(400, {"error": {"message": "No."}})
    [failed] = invoked(loaded, inputs={"text": "When does the shop open?"})
    assert failed["route"] == "failed" and model.url not in str(failed)
    assert [path.name for path in Path().iterdir() if "ml" in path.name] == []


def test_a_copy_without_its_store_says_where_the_index_is(shop, monkeypatch):
    shutil.copytree(open_bundle(shop).folder, "copy")
    monkeypatch.setenv("HONED_HOME", "another-machine")
    with pytest.raises(honed.HonedError, match="Set MLFLOW_TRACKING_URI"):
        mlflow.pyfunc.load_model("copy")
    assert not Path("mlflow.db").exists()


def test_its_files_hold_no_pickle_path_or_login_and_fetch_no_package_called_honed(echo, echo_project):
    bundle = open_bundle(echo)
    added = {path.name: path for path in bundle.folder.iterdir() if path.is_file() and path.suffix != ".json"}
    assert set(added) == {"MLmodel", "model.py", "requirements.txt", "conda.yaml", "python_env.yaml"}
    text = "".join(path.read_text() for path in added.values())
    assert not [each for each in (str(echo_project), "/tmp", getpass.getuser(), tracking.uri()) if each in text]
    wanted = [line.partition("==")[0] for line in added["requirements.txt"].read_text().splitlines()[1:]]
    assert wanted == ["mlflow", "dspy"]
    bundle.export(Path("out"))
    assert not Path("out/MLmodel").exists()

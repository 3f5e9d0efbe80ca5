"""A mistake gets one clear message, and changes nothing that is stored."""

from pathlib import Path

import pytest

from support import DOUBLER, Server, cli, doubler, doubling, stored

ROUTER = "name: r\nprogram: router\ndata: rows.csv\n"
OWN = "name: d\nprogram: doubler:Doubler\ndata: train.csv\n"
FILES = {
    "rows.csv": "text,label\n" + "".join(f"message {n},{'ab'[n % 2]}\n" for n in range(20)),
    "one.csv": "text,label\nhi,a\nho,A\n",
    "empty.csv": "",
    "train.csv": "question,answer\n" + "".join(f"double {n},{2 * n}\n" for n in range(20)),
    "doubler.py": DOUBLER,
    "broken.py": "import dspy\n\nclass P(dspy.Module):\n    def __init__(self):\n        1 / 0\n",
    "typo.py": "def f(:\n",
    "pinned.py": DOUBLER + "\ndef make():\n    d = Doubler()\n    d.set_lm(dspy.LM('ollama/m'))\n    return d\n",
}


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        (ROUTER + "budjet: {minutes: 1}", 'e.yaml: "budjet" is not a known key. Did you mean "budget"?'),
        (ROUTER + "budget: {minuets: 1}", 'budget: "minuets" is not a known key. Did you mean "minutes"?'),
        (ROUTER + "budget: {minutes: -1}", "budget.minutes: Input should be greater than 0"),
        (ROUTER + "data: other.csv", 'line 4: this is not valid YAML ("data" is given twice)'),
        (ROUTER + "metric: acuracy", 'Did you mean "accuracy"?'),
        (ROUTER + "columns: {Message: text}", "Your heading goes second"),
        (ROUTER + "columns: {text: Message}", 'rows.csv has no "Message" column'),
        (ROUTER + "corpus: docs", "searches no corpus"),
        ("name: r\nprogram: router", '"data" is missing'),
        ("", "holds no settings"),
        ("name: [", "not valid YAML"),
        (ROUTER.replace("name: r", "name: my router"), "letters, digits"),
        (ROUTER.replace("router", "ruter"), 'Did you mean "router"?'),
        (ROUTER.replace("router", "rag"), "needs a corpus"),
        (ROUTER.replace("rows", "train"), 'train.csv has no "text" column'),
        (ROUTER.replace("rows", "empty"), "empty.csv has no rows"),
        (ROUTER.replace("rows", "absent"), "absent.csv does not exist"),
        (ROUTER.replace("rows", "one"), "has only one label"),
        (OWN + "models: [openai/gpt-4o-mini]", "may cost money"),
        (OWN + "models: [openai/unlisted-model]\nbudget: {usd: 1}", "price of openai/unlisted-model is not known"),
        (OWN + "models: [{name: ollama/m, options: {num_predict: 9}}]", "Use max_tokens"),
        (OWN + "models: [server/m]", "needs a url"),
        (OWN + "models: [{name: server/m, ulr: x}]", 'models.1: "ulr" is not a known key. Did you mean "url"?'),
        (OWN + "models: [{name: server/m, url: 'URL'}]", "cannot be reached"),
        (OWN + "models: [{name: server/m, url: 'URL', key_env: UNSET_KEY}]", "UNSET_KEY, which is not set"),
        (OWN + "models: [local/./nowhere]", "does not exist"),
        (OWN.replace("Doubler", "Dubler"), "has no attribute 'Dubler'"),
        (OWN.replace("doubler:", "absent:"), "No module named 'absent'"),
        (OWN.replace("doubler:Doubler", "broken:P"), "(broken.py, line 5): ZeroDivisionError"),
        (OWN.replace("doubler:Doubler", "typo:f"), "typo.py, line 1"),
        (OWN.replace("doubler:Doubler", "pinned:make"), "sets its own LM"),
    ],
    ids=lambda value: value[-28:].replace("\n", " "),
)
def test_a_mistake_in_an_experiment(project, experiment, message):
    with Server() as gone:
        pass
    for name, content in {**FILES, "e.yaml": experiment.replace("URL", gone.url)}.items():
        Path(name).write_text(content)
    result = cli("compile", "e.yaml")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert not (project / ".honed").exists()


@pytest.mark.parametrize(
    "command", ["run x hi", "promote x", "rollback x", "export x out", "diff x y", "eval x d.csv", "ui"]
)
def test_a_command_in_a_folder_with_no_project_creates_none(project, command):
    result = cli(*command.split())
    assert result.exit_code == 1
    assert "othing has been compiled" in result.stderr
    assert list(project.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run doubler hi", "has no champion yet"),
        ("run doubler/9 hi", 'has no version "9"'),
        ("run doubler@nope hi", 'has no alias "nope"'),
        ("run other hi", 'no program or bundle folder "other"'),
        ("run ./nowhere hi", "does not exist"),
        ("run doubler/1", "either a text or --input"),
        ("rollback doubler", "has no champion yet"),
        ("promote doubler --force", "needs a reason"),
        ("eval doubler/1 doubler.py", "kind of file is not read"),
    ],
)
def test_a_mistake_in_a_command(server, store, command, message):
    import honed

    server.answer = doubling(lambda *_: True)
    honed.compile(doubler(server, optimizer="none"))
    before, result = stored(), cli(*command.split())
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert stored() == before


def test_an_unreachable_tracking_server_is_found_before_any_call(server, project, monkeypatch):
    import honed

    with Server() as gone:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", gone.url.replace("//", "//me:secret@"))
    with pytest.raises(honed.HonedError, match=r"MLflow at http://127\S+ cannot be reached"):
        honed.compile(doubler(server))
    assert server.calls == []
    assert not (project / ".honed").exists()

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import honed
from honed.bundles.bundle import Bundle, save, write_code
from honed.bundles.manifest import Labelling, Manifest, Setup
from honed.bundles.spec import Demo, Spec
from honed.core.protocols import Weights
from honed.data.rows import Row
from honed.experiments.comparing import diff
from honed.experiments.references import open_bundle
from honed.experiments.report.figures import changed_lines
from honed.models.entry import ModelEntry
from honed.models.gateway import Binding
from honed.programs.interface import fingerprint

from support import DOUBLER, Server, doubler, doubling

LEARNER = b"""
import dspy, honed
from honed.core.protocols import Weights

class Learner(dspy.Module):
    def __init__(self):
        self.setting, self.weights = honed.Knob(0, choices=[1]), Weights()
        self.steps = [[dspy.Predict("question -> answer")]]

    def fit(self, examples): ...

    def forward(self, question): ...
"""

values = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
demos = st.lists(
    st.builds(Demo, fields=st.fixed_dictionaries({"question": st.text(), "answer": st.lists(values)})), max_size=3
)


def save_learner(folder, change=lambda spec: spec, weights=None, **more):
    program = write_code({"learner.py": LEARNER}, folder).get("learner:Learner")()
    program.weights = Weights(**weights or {})
    spec = change(Spec.of(program, Binding(model="ollama/m", adapter="compact")))
    manifest = Manifest(
        name="learner",
        program="learner:Learner",
        fingerprint=fingerprint(program),
        models=[ModelEntry(name="ollama/m")],
        labelling=Labelling(metric="f1"),
        **dict.fromkeys(["encoder", "index"]),
        revisions={},
        scores={"compiled": {}},
        **dict.fromkeys(["rules", "created", "honed"], ""),
        **more,
    )
    return save(folder, manifest, spec, program, ["row"]).spec


@settings(max_examples=25)
@given(values, st.text(st.characters(categories=["L", "P"]), min_size=1), demos, arrays(np.float32, (2, 3)))
def test_whatever_is_saved_is_what_loads(setting, instructions, shown, array):
    def change(spec):
        return spec.with_knobs({"setting": setting}).with_prompting(
            spec.predictors, instructions=instructions, demos=shown
        )

    folder = Path(tempfile.mkdtemp(dir="."))
    spec = save_learner(folder, change, {"array": array})
    program = Bundle(folder).load(trust=True)
    assert Spec.of(program, program.steps[0][0].binding) == spec == change(spec)
    assert program.weights["array"].tobytes() == array.tobytes()


@pytest.mark.parametrize("name", ["manifest.json", "program.json", "tuned.json", "weights.npz", "code/learner.py"])
@pytest.mark.parametrize("harm", ["delete", "cut", "edit"])
def test_any_damage_is_refused_in_one_message(project, name, harm):
    save_learner(project / "b", weights={"array": [1]})
    path = project / "b" / name
    content = path.read_bytes()
    path.unlink()
    if harm != "delete":
        path.write_bytes(
            content[:9] if harm == "cut" else content.replace(b"ar", b"ra").replace(b"ow", b"wo").replace(b"er", b"re")
        )
    with pytest.raises(honed.HonedError, match=f"damaged: {name}|has no manifest"):
        honed.load("b", trust=True)


def test_a_bundle_from_a_later_format_asks_for_an_upgrade(project):
    save_learner(project / "b")
    manifest = project / "b/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99, "novelty": 1}))
    with pytest.raises(honed.HonedError, match="newer Honed"):
        honed.load("b")


def test_a_file_slipped_in_beside_the_code_is_never_imported(project):
    save_learner(project / "b")
    (project / "b/code/dspy.py").write_text("raise SystemExit")
    assert honed.load("b", trust=True).setting.value == 0


def test_code_from_another_project_runs_only_when_trusted(server, store, monkeypatch):
    server.answer = doubling(lambda *_: True)
    Path("doubler.py").write_text(DOUBLER + "\nopen('imported', 'w').close()")
    open_bundle(honed.compile(doubler(server, optimizer="none")).ref).export(Path("out"))
    assert honed.load("out")(question="double 4").answer == "8"

    Path("imported").unlink()
    monkeypatch.setenv("HONED_HOME", "another")
    with pytest.raises(honed.HonedError, match="trust=True"):
        honed.load("out")
    assert not Path("imported").exists()
    assert honed.load("out", trust=True)(question="double 4").answer == "8"


def test_a_key_goes_to_a_foreign_bundles_address_only_when_trusted_and_is_never_stored(server, store, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-private")
    server.answer = lambda call: '{"answer": "443"}'
    Path("doc.md").write_text("The VPN uses port 443.")
    Path("q.csv").write_text("question,answer\n" + "".join(f"Which VPN port {n}?,443\n" for n in range(8)))
    models = [server.entry(key_env="MY_KEY")]
    result = honed.compile({"name": "r", "program": "rag", "corpus": "doc.md", "data": "q.csv", "models": models})
    open_bundle(result.ref).export(Path("out"))
    assert not [path for path in Path().rglob("*") if path.is_file() and b"sk-private" in path.read_bytes()]

    monkeypatch.setenv("HONED_HOME", "another")
    with pytest.raises(honed.HonedError, match="with the key in MY_KEY"):
        honed.load("out")
    with Server() as mine:
        mine.answer = lambda call: '{"answer": "mine"}'
        assert honed.load("out", models=mine.entry("server/mine"))(question="Which VPN port?").answer == "mine"
        assert "sk-private" not in json.dumps(mine.calls[0].headers)


def test_two_versions_of_a_module_and_its_helpers_load_side_by_side(server, store):
    Path("lib").mkdir()
    Path("doubler.py").write_text(
        DOUBLER.replace("import dspy,", "from lib.words import WORD\nimport dspy,") + "    word = WORD\n"
    )
    Path("unrelated.py").write_text("PASSWORD = 'x'")
    server.answer = doubling(lambda *_: True)
    for word in ("one", "two"):
        Path("lib/words.py").write_text(
            f"import pathlib\nWORD = pathlib.Path(__file__).with_name('word.txt').read_text() + {word!r}"
        )
        Path("lib/word.txt").write_text(word)
        honed.compile(doubler(server, optimizer="none", include=["lib/word.txt"]))
    shutil.rmtree("lib")
    assert [honed.load(f"doubler/{version}").word for version in (1, 2, 1)] == ["oneone", "twotwo", "oneone"]
    assert "code/unrelated.py" not in open_bundle("doubler/1").manifest.files


def test_a_changed_signature_is_refused(server, store, project, monkeypatch):
    """An installed package is not copied into the bundle, so it can change underneath it."""
    installed = project / "site" / "shipped.py"
    installed.parent.mkdir()
    installed.write_text(DOUBLER)
    monkeypatch.syspath_prepend(installed.parent)
    server.answer = doubling(lambda *_: True)
    ref = honed.compile(doubler(server, program="shipped:Doubler", optimizer="none")).ref

    installed.write_text(DOUBLER.replace("question -> answer", "question, hint -> answer"))
    del sys.modules["shipped"]
    with pytest.raises(
        honed.HonedError, match=r'solve was "question: str -> answer: str" and is now "question: str, hint'
    ):
        honed.load(ref)
    del sys.modules["shipped"]


def test_a_diff_names_a_changed_route_or_guard(project):
    save_learner(project / "a", setup=Setup(routes={"refund": "escalate"}))
    save_learner(project / "b", setup=Setup(routes={"refund": "agent"}, guards={"leak": False}))
    routes, guards = map(changed_lines, diff("a", "b").changes)
    assert '+  "to": "agent",' in routes and '+ "leak": false,' in guards


def test_stand_ins_for_a_program_that_is_loaded_already_are_refused_and_not_ignored(project):
    save_learner(project / "b")
    with pytest.raises(honed.HonedError, match="loaded already"):
        honed.evaluate(honed.load("b", trust=True), "rows.csv", models="ollama/other")


def test_an_export_never_overwrites(project):
    save_learner(project / "b")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    with pytest.raises(honed.HonedError, match="not empty"):
        Bundle(project / "b").export(Path("mine"))
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


def test_what_format_1_stored_still_opens_whole():
    program = honed.load(Path(__file__).with_name("format_1"), trust=True)
    [[step]] = program.steps
    assert (step.signature.instructions, step.demos[0].answer, step.binding.model) == ("Say.", "443", "ollama/m")
    said = program(question="Which port does the VPN use?")
    assert (program.setting.value, said.intent, said.hits[0].text) == (1, "network", "The VPN uses port 443.")
    # Bundles and remembered splits name rows by this hash.
    assert Row({"text": "Where is my card?"}, {}).key == "c0070fb6d5dca2fa95d596ba"

"""Writes `format_1/` afresh: an export with code, prompts, a router's weights and an index.

Run `python tests/bundles/write_format_1.py`, but only while no release has stored that format. After that, the sample
stands for what users have.
"""

import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import dspy

from honed.bundles.bundle import INDEX, save, write_code
from honed.bundles.manifest import IndexUsed, Labelling, Manifest
from honed.bundles.spec import Demo, Spec
from honed.core.parts import walk
from honed.data.corpus import Corpus
from honed.data.documents import Document
from honed.models.binding import Binding
from honed.models.embedded.encoders import Encoder, TextModel
from honed.models.entry import ModelEntry
from honed.programs.interface import fingerprint
from honed.retrieval.index import Index
from honed.retrieval.library import Library
from honed.retrieval.recipe import IndexSettings
from honed.retrieval.shelf import Shelf

DESK = b"""import dspy, honed
from honed.programs.router import Router
from honed.programs.search import Search


class Desk(dspy.Module):
    def __init__(self, index, encoder):
        self.setting = honed.Knob(0, choices=[1])
        self.route, self.search = Router(encoder), Search(index, plain=True)
        self.steps = [[dspy.Predict("question -> answer")]]

    def forward(self, question):
        return dspy.Prediction(intent=self.route(text=question).intent, hits=self.search(query=question).hits)
"""
PAGES = {"vpn.md": "The VPN uses port 443.", "toner.md": "Toner is kept beside each printer."}
MESSAGES = {"network": ["the vpn won't connect", "wifi keeps dropping"], "printing": ["out of toner", "a paper jam"]}


def write(draft, target):
    corpus = Corpus([Document(name, "", text) for name, text in PAGES.items()])
    index = Index(Library("desk", corpus, given=IndexSettings()))
    program = write_code({"desk.py": DESK}, draft).get("desk:Desk")(index, Encoder())
    program.route.fit([dspy.Example(text=text, label=label) for label, texts in MESSAGES.items() for text in texts])
    spec = Spec.of(program, Binding(model="ollama/m", adapter="compact")).with_knobs({"setting": 1})
    demo = Demo(fields={"question": "Which port?", "answer": "443"}, documents=["vpn.md"], quotes=[PAGES["vpn.md"]])
    manifest = Manifest(
        name="desk",
        program="desk:Desk",
        fingerprint=fingerprint(program),
        models=[ModelEntry(name="ollama/m")],
        rules="",
        encoder=None,
        revisions={each.name: each.revision for _, each in walk(program) if isinstance(each, TextModel)},
        index=IndexUsed(recipe=index.snapshot.recipe, snapshot=index.snapshot.id),
        labelling=Labelling(metric="f1"),
        scores={},
        created="",
        honed=version("honed"),
    )
    bundle = save(draft, manifest, spec.with_prompting(spec.predictors, instructions="Say.", demos=[demo]), program, [])
    Shelf.create(draft / INDEX, index.snapshot)
    shutil.rmtree(target, ignore_errors=True)
    bundle.export(target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HONED_HOME"] = scratch
        write(Path(scratch, "draft"), Path(__file__).resolve().with_name("format_1"))

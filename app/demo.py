"""`honed demo`: the whole job on the help-desk sample."""

import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from honed.app import views
from honed.app.terminal import Output
from honed.core.run import caller
from honed.evaluation.records import outputs_of
from honed.experiments import gate
from honed.experiments.compiling import compile
from honed.experiments.references import load
from honed.experiments.scaffold import init

TURNS = (
    "How long does a VPN session last on Windows?",
    "And on a Mac?",
    "Is printing down?",
    "Please open a ticket: my dock no longer charges the laptop",
    "My work laptop has been stolen",
    "Who won the football last night?",
)


def run_demo(out: Output) -> None:
    out.show(
        "Compiling an assistant for a made-up IT help desk (model-written and model-labelled): "
        "a router, a RAG program and an agent, and then all three as one."
    )
    with tempfile.TemporaryDirectory(prefix="honed-") as folder:
        init(Path(folder))
        result = compile(Path(folder) / "assistant.yaml")
    out.show(views.compiled(result))
    decision = gate.promote(result.ref)
    out.show(views.decided(decision))
    ref = result.name if decision.promoted or decision.previous else result.ref
    assistant, conversation, answers = load(ref), secrets.token_hex(4), {}
    out.show(f"\n>>> assistant = honed.load({ref!r})")
    with caller("demo"):
        for text in TURNS:
            answers[text] = outputs_of(assistant(text, conversation))
            out.show(f">>> assistant({text!r}, {conversation!r})", views.prediction(answers[text]))
    steps = {
        f"chat {ref}": "talk to it",
        f"serve {ref}": "serve it, with a page for chat and approvals",
        f"report {ref}": "see where it fails",
        "approvals": "see the ticket that waits for you",
        "ui": "see the runs, versions, prompts and traces",
        "init DIR": "copy this project, and put in your own data",
    }
    # After `make demo`, the environment is not active.
    honed = "honed" if shutil.which("honed") else sys.argv[0]
    out.result(
        {result.name: {"compile": result, "promotion": decision, "answers": answers}},
        "\nNext:",
        *(f"  {honed} {step:{max(map(len, steps))}}  {use}" for step, use in steps.items()),
    )

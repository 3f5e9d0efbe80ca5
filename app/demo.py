"""`honed demo`: the whole job on the help-desk sample."""

import tempfile
from pathlib import Path

from honed.app import views
from honed.app.terminal import Output
from honed.evaluation.records import outputs_of
from honed.experiments import gate
from honed.experiments.compiling import compile
from honed.experiments.references import load
from honed.experiments.scaffold import init

TRIES = {
    "router.yaml": ["my laptop screen has gone black and won't wake up", "Someone emailed asking for my login code"],
    "answers.yaml": ["How short is a password allowed to be?", "Who won the football last night?"],
}


def run_demo(out: Output) -> None:
    out.show("Compiling a router and a RAG program for a made-up IT help desk (model-written and model-labelled).")
    report = {}
    with tempfile.TemporaryDirectory(prefix="honed-") as folder:
        init(Path(folder))
        for file, texts in TRIES.items():
            result = compile(Path(folder) / file)
            out.show(views.compiled(result))
            decision = gate.promote(result.ref)
            out.show(views.decided(decision))
            ref = result.name if decision.promoted or decision.previous else result.ref
            program = load(ref)
            answers = {text: outputs_of(program(text)) for text in texts}
            out.show(f"\n>>> program = honed.load({ref!r})")
            for text, outputs in answers.items():
                out.show(f">>> program({text!r})", views.prediction(outputs))
            report[result.name] = {"compile": result, "promotion": decision, "answers": answers}
    out.result(
        report,
        "\nNext:",
        '  honed run helpdesk-answers "How do I get on the guest Wi-Fi?"',
        "  honed ui            see the runs, versions, prompts and traces",
        "  honed init DIR      copy this project, and put in your own data",
    )

"""Why a row failed, and what it was taken for."""

from collections import Counter
from typing import Any

import dspy

from honed.data.shapes import OUT_OF_SCOPE
from honed.evaluation import diagnosis
from honed.evaluation.assisting import route_accuracy
from honed.experiments.report.masking import Masked

REMEDIES: dict[str, str] = {
    "error": "The row did not run. Its error is shown in the place of an answer.",
    "wrong route": "Label more messages like these, or check where routes: sends their label.",
    "wrong label": "Label more rows for the labels that are confused, or merge those that mean the same.",
    "turned away": "A row in scope was called oos. Label more rows like it.",
    "not turned away": "Label more oos rows, so that the threshold can be fitted.",
    "no call": "Say in the tool's description when it is needed, or list a stronger model.",
    "needless call": "Label more rows that expect no call.",
    "wrong tool": "Tell the tools apart in their descriptions, and label more rows for them.",
    "tool failed": "The right tool was refused or went wrong. Check the tool, its permissions and its arguments.",
    "stopped": "The run met one of its limits, or went in a loop.",
    "wrong arguments or answer": "The tools were right. Describe their arguments, or check the accepted values.",
    "ranked low": "A right document was found, below others. Give the compile the minutes to try a reranker.",
    "low score": "Read the rows for a pattern. Then mend their labels, or label more like them.",
} | {str(cause): remedy for cause, remedy in diagnosis.REMEDIES.items()}

NO_CALL = "(no call)"


def cause(row: Masked, diagnosed: str | None) -> str | None:
    """The first thing that went wrong. None for a row that got at least half of its score."""
    if row.error:
        return "error"
    if row.record.score >= diagnosis.WRONG:
        return None
    wrong = {kind: pair for kind, pair in choices(row).items() if pair[0] != pair[1]}
    if "route" in wrong:
        return "wrong route"
    if isinstance(row.labels.get("expected"), list) and (failure := _in_calls(row, wrong.get("tool"))):
        return failure
    if diagnosed:
        return diagnosed
    if pair := wrong.get("label"):
        return {pair[0]: "not turned away", pair[1]: "turned away"}.get(OUT_OF_SCOPE, "wrong label")
    return "ranked low" if "hits" in row.outputs and row.record.score else "low score"


def choices(row: Masked) -> dict[str, tuple[str, str]]:
    """What was wanted and what was got, for each choice among a few things that the program made."""
    labels, outputs, found = row.labels, row.outputs, {}
    if "route" in labels and "guards" in outputs and "route" in outputs:
        reached = route_accuracy(dspy.Example(route=labels["route"]), dspy.Prediction(**outputs))
        found["route"] = labels["route"], labels["route"] if reached else outputs["route"]
    elif "intent" in labels and "intent" in outputs:
        found["label"] = labels["intent"], outputs["intent"]
    else:
        # A stratum lists the labels that are one of a few choices.
        among = row.record.row.stratum.split("/")
        found |= {name: (labels[name], outputs[name]) for name in outputs if str(labels.get(name, "/")) in among}
    if (wanted := _names(labels.get("expected"))) is not None and (called := _called(outputs)) is not None:
        missed, extra = wanted - called, called - wanted
        found["tool"] = (_joined(missed), _joined(extra)) if missed or extra else (_joined(wanted), _joined(wanted))
    return {kind: (str(a), str(a if str(a).casefold() == str(b).casefold() else b)) for kind, (a, b) in found.items()}


def _in_calls(row: Masked, mixup: tuple[str, str] | None) -> str | None:
    wanted, called = _names(row.labels["expected"]), _called(row.outputs)
    if wanted is None or called is None:
        return None
    if mixup:
        return "no call" if not called else "needless call" if mixup[0] == NO_CALL else "wrong tool"
    seen = [step.get("observation") or {} for step in row.outputs.get("steps") or ()]
    if any(each.get("status") == "failed" for each in seen) and not row.labels.get("failing"):
        return "tool failed"
    return "stopped" if row.outputs.get("status") == "stopped" else "wrong arguments or answer" if wanted else None


def _called(outputs: dict[str, Any]) -> Counter[str] | None:
    if "run_id" in outputs and isinstance(steps := outputs.get("steps"), list):
        return _names([step.get("action") if isinstance(step, dict) else None for step in steps])
    return _names(outputs.get("calls"))


def _names(calls: Any) -> Counter[str] | None:
    """None for anything but a list of calls, since a user's module may have a field of the same name."""
    if isinstance(calls, list) and all(isinstance(each, dict) and "name" in each for each in calls):
        return Counter(str(each["name"]) for each in calls)
    return None


def _joined(names: Counter[str]) -> str:
    return " + ".join(sorted(names)) or NO_CALL

"""New instructions for a predictor: from its labels, from a small model's rewording, or by reflection on mistakes."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import dspy
import numpy as np

from honed.bundles.spec import Demo
from honed.core.files import jsonable
from honed.evaluation.feedback import feedback
from honed.evaluation.records import Record
from honed.evaluation.wording import words
from honed.models.errors import ModelError, ModelUnavailable
from honed.models.gateway import Gateway

REFLECTED_ROWS = 5
LONGEST = 6000
"""In characters, of a proposal and of each value that its writer is shown."""

REWORDINGS = ("Paraphrase this instruction: {}", "{}\n\nAsk for the same in a few words.")

_MOSTLY = 0.6
_FEWEST_LABELS, _MOST_CLASSES = 5, 25


def hints(signature: Any, demos: Sequence[Demo]) -> list[str]:
    """Sentences to add, which say what the labels of the last text output have in common."""
    name, field = list(signature.output_fields.items())[-1]
    labels = [str(demo.fields[name]) for demo in demos if name in demo.fields]
    if field.annotation is not str or len(labels) < _FEWEST_LABELS:
        return []
    kinds, spoken = Counter(labels), name.replace("_", " ")
    if len(kinds) <= min(_MOST_CLASSES, len(labels) / 3):
        return [f"The {spoken} is exactly one of: {', '.join(sorted(kinds))}."]
    fewest, most = np.percentile([len(each.split()) for each in labels], [10, 90]).round().astype(int).tolist()
    span = f"{fewest} to {most} words" if most > fewest else f"{most} word{'s' * (most > 1)}"
    length = f"Reply with only the {spoken}, in {span}."
    sources = Counter(
        key
        for demo in demos
        for key in signature.input_fields
        if str(demo.fields.get(name)) in str(demo.fields.get(key))
    )
    copied = [key.replace("_", " ") for key, count in sources.most_common(1) if count >= 0.7 * len(labels)]
    edited = [key.replace("_", " ") for key in signature.input_fields if _kept(demos, key, name) >= _MOSTLY]
    return [
        *(f"Repeat the {key} word for word, and change only what you must." for key in edited[:1]),
        length,
        *(f"Copy the {spoken} exactly from the {key}." for key in copied),
    ]


def _kept(demos: Sequence[Demo], source: str, output: str) -> float:
    """The share of an input's words that the labels keep."""
    pairs = ([set(words(demo.fields.get(name))) for name in (source, output)] for demo in demos)
    return fmean(len(given & made) / max(len(given), 1) for given, made in pairs)


def proposer(gateway: Gateway) -> dspy.LM | None:
    """The teacher, or else the first remote model. An embedded one is too small to reflect."""
    remote = (gateway.lm(name) for name, model in gateway.models.items() if not model.entry.embedded)
    return gateway.teacher_lm or next(remote, None)


def reworded(gateway: Gateway, model: str, instructions: str, attempt: int) -> str | None:
    """The predictor's own model puts it another way. It is shown no row, so none can end up in the prompt."""
    proposal = _asked(gateway.lm(model), REWORDINGS[attempt].format(instructions)).strip()
    return proposal if 0 < len(proposal) <= 2 * len(instructions) + 100 else None


def reflected(writer: dspy.LM, path: str, instructions: str, records: Sequence[Record], attempt: int) -> str | None:
    """A rewrite in the light of some runs and their feedback, with GEPA's prompt. Each attempt sees other mistakes."""
    from gepa.strategies.instruction_proposal import InstructionProposalSignature

    shown = []
    for record in sorted(records, key=lambda record: record.score):
        if step := next((each for each in reversed(record.trace) if getattr(each[0], "path", None) == path), None):
            given, made = (_texts(each) for each in (step[1], dict(step[2].items())))
            shown.append((record.score, {"Inputs": given, "Generated Outputs": made, "Feedback": feedback(record)}))
    batch = shown[attempt * REFLECTED_ROWS : (attempt + 1) * REFLECTED_ROWS]
    if not batch or batch[0][0] == 1:
        return None
    asked = {"current_instruction_doc": instructions, "dataset_with_feedback": [each for _, each in batch]}
    reply = _asked(writer, InstructionProposalSignature.prompt_renderer(asked))
    # A reply without the fence that was asked for is a refusal or a remark.
    proposal = InstructionProposalSignature.output_extractor(reply)["new_instruction"] if "```" in reply else ""
    return proposal if 0 < len(proposal) <= LONGEST else None


def _asked(writer: dspy.LM, prompt: Any) -> str:
    try:
        return writer(dspy.lm15.Request(writer.model, (dspy.lm15.Message.user(prompt),))).text or ""
    except ModelUnavailable:
        raise
    except ModelError:
        return ""


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {
        name: str(jsonable(value))[:LONGEST] for name, value in values.items() if name != "config" and value is not None
    }

"""Worked examples for each predictor, taken from the program's own runs on labelled rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import dspy

from honed.bundles.spec import Demo, Spec
from honed.core.parts import predictors
from honed.evaluation.records import Record, score_all
from honed.optimizers.plan import Exam
from honed.optimizers.trials import Trials
from honed.retrieval.sentences import sentences
from honed.signatures.values import Hit


def harvest(trials: Trials, spec: Spec, exams: Sequence[Exam]) -> dict[str, list[Demo]]:
    """Demos by predictor path, in an order whose every prefix covers as many strata as it can."""
    program = trials.build(spec.with_prompting(spec.predictors, demos=[]), exams[0].lessons)
    paths = {id(each): path for path, each in predictors(program).items()}
    found: dict[str, list[Demo]] = defaultdict(list)
    records = list(score_all(program, [exam.row for exam in exams], trials.metric))
    for record in _in_turns(sorted(records, key=lambda record: record.score == 0)):
        steps = defaultdict(list)
        for step in record.trace:
            if id(step[0]) in paths and not step[1].get("correction"):
                steps[paths[id(step[0])]].append(step)
        for path, taken in steps.items():
            # A predictor that ran several times gives each of its steps in turn, as the step stood at the time.
            labelled = all(name in record.row.labels for name in taken[0][0].signature.output_fields)
            predictor, inputs, outputs = taken[0 if labelled else len(found[path]) % len(taken)]
            if demo := _demo(record, predictor.signature, inputs, outputs):
                found[path].append(demo)
    return dict(found)


def _demo(record: Record, signature: type[dspy.Signature], inputs: dict[str, Any], outputs: Any) -> Demo | None:
    """The outputs are the labels, if there is one for each. Otherwise only a run with a full score is shown."""
    if any(field.annotation is dspy.History for field in signature.input_fields.values()):
        # DSPy changes a history in place, so by now it holds the finished conversation.
        return None
    labels = {name: record.row.labels.get(name) for name in signature.output_fields}
    labelled = all(value not in (None, "") for value in labels.values())
    if not labelled and record.score < 1:
        return None
    demo = Demo.of(inputs | (labels if labelled else dict(outputs.items())), signature)
    documents = _quoted(record, demo)
    # Passages that led to a wholly wrong answer may not hold the right one, and would teach guessing.
    if documents and record.score == 0 and not all(str(value) in str(inputs) for value in labels.values()):
        return None
    return demo.model_copy(update={"documents": documents})


def _quoted(record: Record, demo: Demo) -> list[str]:
    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.replace("\\n", "")))

    shown = letters(str(demo.fields))
    stages = (event.outputs for event in record.events if isinstance(event.outputs, dspy.Prediction))
    hits = (hit for stage in stages for hit in stage.get("hits", ()) if isinstance(hit, Hit))
    pieces = ((hit.doc_id, letters(hit.text[start:end])) for hit in hits for start, end in sentences(hit.text))
    return sorted({doc_id for doc_id, piece in pieces if piece and piece in shown})


def _in_turns(records: list[Record]) -> Iterator[Record]:
    strata = defaultdict(list)
    for record in records:
        strata[record.row.stratum].append(record)
    for turn in range(len(records)):
        yield from (queue[turn] for queue in strata.values() if turn < len(queue))

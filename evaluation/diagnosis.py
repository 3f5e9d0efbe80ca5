"""For a program that searches: its other scores, and the step at which each wrong answer was lost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import dspy
import numpy as np

from honed.core.run import Caller
from honed.evaluation.grounding import GROUNDING, holds, share_held
from honed.evaluation.metrics import exact_match, f1
from honed.evaluation.ranking import RANKING
from honed.evaluation.records import Record, circumstances
from honed.evaluation.replies import accepted, are_long, wanted_facts
from honed.retrieval.snapshot import Snapshot
from honed.signatures.values import Citation, Hit

Cause = Literal[
    "not in the index",
    "not retrieved",
    "cut by chunking",
    "cut by pruning",
    "abstained",
    "too short",
    "misread",
    "did not abstain",
]

REMEDIES: dict[Cause, str] = {
    "not in the index": "Add or mend the document, check the skipped files and access lists, or mend the label.",
    "not retrieved": "Give rows gold_ids, so that retrieval can be learned, or try another encoder or more minutes.",
    "cut by chunking": "The document was found, and the wrong part of it. Try other index: chunker and chunk_tokens.",
    "cut by pruning": "The passage was found and not sent. Allow longer prompts, or a model that reads them well.",
    "abstained": "The evidence was there. Label more answerable rows like these, or list a stronger model.",
    "too short": "The reply needs several facts. List a chat model, or give the search the time to try quotes.",
    "misread": "The model was shown the answer. List a stronger model, or give a teacher.",
    "did not abstain": "Label more unanswerable rows, so that the thresholds can be fitted.",
}
WRONG = 0.5
"""An answer that scores less is diagnosed. So is a ranking that scores nothing."""

_SEARCHED_ROWS = 50


@dataclass(frozen=True)
class Finding:
    cause: Cause
    count: int
    remedy: str
    rows: list[str]
    """Each one's file and row number."""


@dataclass(frozen=True)
class Diagnosis:
    scores: dict[str, float]
    """Points from 0 to 100. Those about citations are for the rows that were answered."""
    findings: list[Finding]
    """The commonest first."""


def diagnose(records: Sequence[Record], snapshot: Snapshot | None) -> Diagnosis | None:
    ran = [each for each in records if isinstance(each.prediction, dspy.Example) and not each.error]
    ranked = [each for each in ran if each.row.labels.get("gold_ids") and _all(each, "hits", Hit)]
    answered = [each for each in ran if "answers" in each.row.labels and _all(each, "citations", Citation)]
    answered = [each for each in answered if isinstance(each.outputs().get("answer"), str)]
    if snapshot is None or not (ranked or answered):
        return None
    cited = [each for each in answered if each.outputs()["citations"] and "question" in each.row.inputs]
    scores = {
        name: 100 * fmean(metric(dspy.Example(each.row.labels | each.row.inputs), each.prediction) for each in rows)
        for rows, metrics in ((ranked, RANKING), (answered, {"f1": f1, "exact_match": exact_match}), (cited, GROUNDING))
        for name, metric in (metrics.items() if rows else ())
    }
    wrong = (
        [each for each in answered if each.score < WRONG] if answered else [each for each in ranked if not each.score]
    )
    causes = [(cause(each, snapshot), each.row.origin) for each in wrong]
    findings = [
        Finding(found, count, REMEDIES[found], [origin for each, origin in causes if each == found])
        for found, count in Counter(each for each, _ in causes).most_common()
    ]
    return Diagnosis(scores, findings)


def cause(record: Record, snapshot: Snapshot) -> Cause:
    """The first step after which what the answer needs is no longer there."""
    labels, outputs = record.row.labels, record.outputs()
    if "answer" in outputs and not accepted(labels):
        return "did not abstain"
    visible = snapshot.catalog.visible(circumstances(record.row).get("caller", Caller()))
    gold = [snapshot.catalog.numbers.get(each) for each in labels.get("gold_ids") or ()]
    there = [each for each in gold if each is not None and visible[each] and snapshot.rows_of(each)]
    if "answer" not in outputs:
        return "not retrieved" if there else "not in the index"

    def has_it(text: str) -> bool:
        if quotes := labels.get("gold_quotes"):
            return all(holds(text, each) for each in quotes)
        return share_held(text, labels) >= enough

    documents = [snapshot.documents.at(each) for each in (there if gold else _likely(record, snapshot, visible))]
    # A reply may also say what no document does. A step is at fault if it loses most of what the best one has.
    enough = max((share_held(each.text, labels) for each in documents), default=0.0) / 2 or 1.0
    # "Yes", or a sum, stands in no document. Then only the gold documents can be followed.
    traceable = has_it(" ".join(each.text for each in documents))
    if len(there) < len(gold) or not (traceable or (gold and not labels.get("gold_quotes"))):
        return "not in the index"
    stages = (each.outputs for each in record.events if isinstance(each.outputs, dspy.Prediction))
    hits = [hit for stage in stages for hit in stage.get("hits", ()) if isinstance(hit, Hit)]
    found = {hit.doc_id for hit in hits}
    if not (
        all(each.id in found for each in documents)
        if gold
        else any(each.id in found and has_it(each.text) for each in documents)
    ):
        return "not retrieved"
    if traceable and not any(has_it(hit.text) for hit in hits) and not has_it(" ".join(h.text for h in hits)):
        return "cut by chunking"
    prompts = [str(each.inputs["messages"][-1]) for each in record.events if each.kind == "lm"]
    shown = prompts[-1].replace("\\n", " ") if prompts else outputs["answer"]
    if traceable and shown and not has_it(shown):
        return "cut by pruning"
    if not outputs["answer"]:
        return "abstained"
    return (
        "too short" if are_long([labels]) and 2 * len(outputs["answer"].split()) < _fewest_words(labels) else "misread"
    )


def _fewest_words(labels: Any) -> int:
    return min((len(" ".join(facts).split()) for facts in wanted_facts(labels)), default=0)


def _likely(record: Record, snapshot: Snapshot, visible: np.ndarray) -> list[int]:
    """With no gold documents, those that match the question and its answer best."""
    matches = snapshot.matches(" ".join([str(record.row.inputs.get("question", "")), *accepted(record.row.labels)]))
    if matches is None:
        return []
    owners = snapshot.owners[np.argsort(-matches * visible[snapshot.owners])[:_SEARCHED_ROWS]]
    return [each for each in dict.fromkeys(owners.tolist()) if visible[each]]


def _all(record: Record, name: str, kind: Any) -> bool:
    items = record.prediction.get(name) if record.prediction is not None else None
    return isinstance(items, list) and all(isinstance(each, kind) for each in items)

"""Which labels would help most: by the rows that a compile saw, and among inputs that have none."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from honed.core.words import count
from honed.data.rows import Row
from honed.data.shapes import LABELLED_BY, OUT_OF_SCOPE
from honed.evaluation.records import Record
from honed.evaluation.statistics import Gain

_LISTED, _FEWEST_SCORED = 4, 3


def advice(seen: Sequence[Record], rows: Sequence[Row], documents: Collection[str]) -> list[str]:
    """`seen` are the chosen program's records on train and dev rows, and `rows` are all of those rows."""
    lines, scores, sizes = [], defaultdict(list), Counter(row.stratum for row in rows)
    records = list({each.row.key: each for each in seen if not each.error}.values())
    for each in records:
        scores[each.row.stratum].append(each.score)
    means = {name: fmean(each) for name, each in scores.items() if name and len(each) >= _FEWEST_SCORED}
    usual = fmean(each.score for each in records) if records else 0.0
    # One more row does most where the score is low and the rows are few.
    weak = sorted((name for name in means if means[name] < usual - 0.1), key=lambda n: (means[n] - 1) / sizes[n] ** 0.5)
    if weak:
        listed = ", ".join(f"{name} ({sizes[name]} rows, {100 * means[name]:.0f} points)" for name in weak[:_LISTED])
        lines.append(f"more rows of {listed}.")
    if doubted := [each for each in records if each.score < 0.5 and each.row.labels.get(LABELLED_BY) == "model"]:
        first = "; ".join(each.row.origin for each in sorted(doubted, key=lambda each: each.score)[:_LISTED])
        those = count(len(doubted), "model-labelled row")
        lines.append(f"review the {those} that the program disagrees with, first {first}.")
    asked = {doc_id for row in rows for doc_id in row.labels.get("gold_ids") or ()}
    if asked and 0 < len(unasked := sorted(set(documents) - asked)) <= len(rows):
        lines.append(
            f"questions about {count(len(unasked), 'document')} that no train or dev row names, such as {unasked[0]}."
        )
    return lines


def rows_to_tell(gain: Gain, rows: int) -> int | None:
    """About how many test rows would show a gain of this size, four times in five. None if it is too small to chase."""
    if gain.verdict != "cannot tell" or gain.points < 1:
        return None
    error = (gain.high - gain.low) / 3.92
    return max(math.ceil(rows * (2.8 * error / gain.points) ** 2 / 10) * 10, rows + 10)


def doubt(record: Record) -> float:
    """From 0 to 1: how unsure the program was, by the plainest sign that it gives."""
    said = record.outputs()
    if record.error or said.get("abstained") or said.get("withheld") or said.get("status") == "stopped":
        return 1.0
    # However sure that is, it is like no labelled row.
    if said.get("intent") == OUT_OF_SCOPE:
        return 1.0
    signs = [each.confidence for each in record.events if each.kind == "lm" and each.confidence is not None]
    signs += [said["confidence"]] if isinstance(said.get("confidence"), int | float) else []
    if isinstance(hits := said.get("hits"), list) and all(isinstance(each, dict) and "score" in each for each in hits):
        top = [*(each["score"] for each in hits[:2]), 0.0, 0.0]
        signs.append(top[0] - top[1])
    return float(np.clip(1 - min(signs, default=0.5), 0, 1))


def most_telling(doubts: Sequence[float], vectors: np.ndarray, count: int) -> list[int]:
    """The rows in most doubt, each marked down for its likeness to those before it."""
    picked: list[int] = []
    worth, nearest = np.array(doubts) + 0.05, np.zeros(len(vectors))
    for _ in range(min(count, len(vectors))):
        merit = worth * (1 - nearest.clip(0, 1) ** 2)
        merit[picked] = -1
        picked.append(best := int(merit.argmax()))
        nearest = np.maximum(nearest, vectors @ vectors[best])
    return picked

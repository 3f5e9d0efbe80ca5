"""What a turn adds to its version's figures. Counts can be added up over minutes and over replicas."""

import math
from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import Any

from honed.data.rows import folded
from honed.experiments.operating.keeping import gist
from honed.experiments.operating.turns import RETAKEN, SHADOW, Served
from honed.signatures.actions import Observation

_STEP = 1.05
"""Times are counted in bands that are this much wider than the last."""
_MOST_UNPAIRED = 5000


def count(turn: Served, counts: Counter[str]) -> None:
    """A run that goes on after an approval is no new turn, and a retried one no new request."""
    amounts: Any = counts
    amounts["usd"] += turn.usage.usd
    counts["tokens"] += turn.usage.tokens
    for event in turn.events:
        if event.kind == "guard":
            counts[f"guard {event.name}"] += 1
        elif event.kind == "tool" and isinstance(seen := event.outputs, Observation):
            counts["tool_calls"] += seen.status not in ("rejected", "expired", "skipped")
            counts["tool_errors"] += seen.status in ("failed", "invalid")
    if turn.decision:
        return
    counts["turns"] += 1
    counts["requests"] += turn.arm != "shadow" and not turn.id.endswith(RETAKEN)
    counts[turn.ending] += 1
    counts["escalations"] += turn.outputs.get("route") == "escalate"
    counts["abstentions"] += abstained(turn.outputs)
    if turn.ending in ("ok", "error"):
        counts[f"band {round(math.log(max(turn.seconds, 1e-6), _STEP))}"] += 1


def abstained(outputs: Mapping[str, Any]) -> bool:
    return outputs.get("abstained") is True or outputs.get("intent") == "oos"


def under(counts: Mapping[str, Any], kind: str) -> dict[str, Any]:
    return {key.partition(" ")[2]: value for key, value in counts.items() if key.startswith(f"{kind} ")}


def p95(counts: Mapping[str, float]) -> float | None:
    """In seconds, to within 2.5%."""
    bands = sorted((int(band), turns) for band, turns in under(counts, "band").items())
    left = math.ceil(0.95 * sum(turns for _, turns in bands))
    for band, turns in bands:
        if (left := left - int(turns)) <= 0:
            return _STEP**band
    return None


class Twins:
    """Pairs each shadow with the champion's turn, whichever of them ends first."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[str, tuple[str, int]] = OrderedDict()

    def compared(self, turn: Served, *, own: bool) -> tuple[str, bool] | None:
        """Once both have ended: the shadow's version, and whether they agree. A failed shadow agrees with nothing."""
        if turn.arm == "canary" or turn.decision or (turn.ending != "ok" and turn.arm != "shadow"):
            return None
        key, outcome = turn.id.removesuffix(SHADOW), _outcome(turn.outputs, own)
        if twin := self._waiting.pop(key, None):
            return turn.version if turn.arm == "shadow" else twin[0], twin[1] == outcome
        self._waiting[key] = turn.version, outcome
        if len(self._waiting) > _MOST_UNPAIRED:
            self._waiting.popitem(last=False)
        return None


def _outcome(outputs: Mapping[str, Any], own: bool) -> int:
    """A shadow's writes are simulated, so where there are calls, only they are compared."""
    found = gist(outputs, own=own)
    aside = ("confidence", "citations", *(("answer", "status") if found.get("calls") else ()))
    return hash(repr([(name, folded(found[name])) for name in sorted(found) if name not in aside]))

"""The candidates that no other beats on both score and cost."""

from collections.abc import Sequence

from honed.bundles.spec import Frozen, Spec, changes
from honed.optimizers.objective import Standing
from honed.optimizers.optimizer import Candidate

FILE = "front.json"
FORMAT = 1


class Point(Frozen):
    """Estimates from the race, on `rows` rows. Only the chosen point has been scored on test."""

    score: float
    usd: float
    latency_ms: float
    tokens: float
    rows: int
    chosen: bool
    changes: list[str]
    spec: Spec


class Front(Frozen):
    format: int = FORMAT
    points: list[Point]
    """The cheapest first."""


def estimates(candidates: Sequence[Candidate]) -> dict[Candidate, Standing]:
    """Of each that was raced and may be used, as it would stand on the rows of the one that met the most."""
    usable = [each for each in candidates if each.raced and each.outcome != "failed must_pass"]
    reference = max((each.raced for each in usable), key=len, default=[])
    return {each: Standing.beside(each.raced, reference) for each in usable}


def front(candidates: Sequence[Candidate], chosen: Candidate) -> Front:
    standings = estimates(candidates)
    # The chosen one is the only one confirmed, so a lucky few rows of another do not put that above it.
    best = standings[chosen].score if chosen in standings else 100.0
    kept = [chosen] if chosen in standings else []
    for each in sorted(standings, key=lambda each: (-standings[each].score, standings[each].costs)):
        mine = standings[each]
        unproven = (
            mine.score > best and len(each.raced) < len(chosen.raced) and not mine.cheaper_than(standings[chosen])
        )
        beaten = any(standings[other].score >= mine.score and not mine.cheaper_than(standings[other]) for other in kept)
        kept += [] if unproven or beaten else [each]
    return Front(
        points=[
            Point(
                score=standings[each].score,
                usd=standings[each].usd,
                latency_ms=1000 * standings[each].seconds,
                tokens=standings[each].tokens,
                rows=len(each.raced),
                chosen=each is chosen,
                changes=[str(change) for change in changes(candidates[0].spec.settings(), each.spec.settings())],
                spec=each.spec,
            )
            for each in sorted(kept, key=lambda each: standings[each].costs)
        ]
    )

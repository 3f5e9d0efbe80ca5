"""How alike two orderings of the same outputs are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

FEWEST = 10
STRONG = 0.6
_Z = 1.96


@dataclass(frozen=True)
class Agreement:
    between: tuple[str, str]
    outputs: int
    correlation: float | None = None
    """Spearman's. None with too few outputs, or if the second gave them all the same grade."""
    low: float | None = None
    high: float | None = None
    weak: bool = False
    """It is under `STRONG`, or could be none at all."""

    def __str__(self) -> str:
        if self.correlation is None:
            cause = f"it takes {FEWEST} outputs" if self.outputs < FEWEST else "every grade is the same"
            return f"not measured on {self.outputs} outputs, as {cause}"
        return (
            f"rank correlation {self.correlation:.2f}, 95% interval {self.low:.2f} to {self.high:.2f}, "
            f"on {self.outputs} outputs"
        )


def agreement(between: tuple[str, str], first: Sequence[float], second: Sequence[float]) -> Agreement:
    """The interval is Fisher's, with Bonett and Wright's variance for ranks."""
    if len(first) < FEWEST or len(set(second)) == 1:
        return Agreement(between, len(first))
    from scipy.stats import spearmanr

    # One that scores everything alike has missed every difference that the other saw.
    found = float(spearmanr(first, second).statistic) if len(set(first)) > 1 else 0.0
    # No sample shows perfect agreement: the next output might be the one that differs.
    most = 1 - 1 / len(first)
    centre, reach = math.atanh(min(max(found, -most), most)), _Z * math.sqrt((1 + found**2 / 2) / (len(first) - 3))
    low, high = min(math.tanh(centre - reach), found), max(math.tanh(centre + reach), found)
    return Agreement(between, len(first), found, low, high, weak=found < STRONG or low <= 0)

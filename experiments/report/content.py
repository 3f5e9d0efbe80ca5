"""What a report says, as it is stored with a run. Personal data is masked before it gets here."""

from pathlib import Path
from typing import Literal, Self

from honed.bundles.spec import Change, Frozen
from honed.core.errors import BundleError
from honed.core.validation import read_stored
from honed.evaluation.assisting import OnRoute
from honed.evaluation.conduct import Conduct
from honed.evaluation.statistics import Gain, Summary
from honed.experiments.results import CrossValidated

FILE, PAGE = "report.json", "report.html"
FORMAT = 1

Fields = dict[str, str]


class Attempt(Frozen):
    """What one program made of a row."""

    score: float
    said: Fields
    cause: str | None
    """Why it failed, if it did."""


class Case(Frozen):
    origin: str
    inputs: Fields
    wanted: Fields
    before: Attempt | None
    after: Attempt
    slices: list[int]
    """Its place in each of the report's columns."""
    mixups: dict[str, int]
    """Its place among the `pairs` of each of the report's confusions that it has a part in."""


class Slice(Frozen):
    name: str
    rows: int
    score: float
    low: float
    high: float
    baseline: float | None


class Column(Frozen):
    name: str
    slices: list[Slice]


class Pair(Frozen):
    wanted: str
    got: str
    rows: int
    of: int
    """How many rows want this."""


class Confusions(Frozen):
    pairs: list[Pair]
    """The commonest first."""
    right: dict[str, int]


class Cause(Frozen):
    rows: int
    remedy: str


class Rows(Frozen):
    cases: list[Case]
    """The worst first. With very many rows, some are left out here, and still count in the rest."""
    causes: dict[str, Cause]
    fixed: int
    broken: int
    columns: list[Column]
    confusions: dict[str, Confusions]


class Trial(Frozen):
    """A candidate, as the race estimated it."""

    label: str
    score: float
    usd: float
    latency_ms: float
    rows: int
    standing: Literal["chosen", "front", "beaten"]
    is_baseline: bool


class Report(Frozen):
    format: int = FORMAT
    ref: str
    program: str
    metric: str
    about: str
    """Which rows the scores are from."""
    created: str
    compiled: Summary
    baseline: Summary | None = None
    gain: Gain | None = None
    crossed: CrossValidated | None = None
    spent: str = ""
    remarks: list[tuple[str, str]] = []
    """Each with its kind, such as `Caution` or `Audit`."""
    figures: Fields = {}
    """Scores by other measures than the metric."""
    trials: list[Trial] = []
    changes: list[Change] | None = None
    """None where the baseline's settings are not known."""
    settings: Fields = {}
    routes: dict[str, OnRoute] | None = None
    conduct: Conduct | None = None
    rows: Rows | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        if (report := read_stored(cls, path, FORMAT)) is None:
            raise BundleError(
                f"{path} is damaged or from a newer Honed. Upgrade Honed, or name a file to score afresh."
            )
        return report

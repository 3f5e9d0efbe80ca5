"""What a compile measures, and what it reports."""

from dataclasses import dataclass
from functools import cached_property

import dspy

from honed.evaluation.assisting import OnRoute
from honed.evaluation.conduct import Conduct
from honed.evaluation.diagnosis import Diagnosis
from honed.evaluation.records import Record
from honed.evaluation.routing import Routing, Suspect
from honed.evaluation.statistics import Gain, Summary, Verdict
from honed.experiments.audit import Finding
from honed.experiments.report.masking import Masked, masked
from honed.optimizers.front import Front
from honed.optimizers.optimizer import Candidate
from honed.retrieval.snapshot import Snapshot


@dataclass(frozen=True)
class CrossValidated:
    """Searches that each left out one fold of all the rows, scored on that fold."""

    folds: int
    rows: int
    baseline: float
    compiled: float
    gain: Gain


@dataclass(frozen=True)
class Measured:
    candidates: list[Candidate]
    """All that were tried, the baseline first."""
    chosen: Candidate
    program: dspy.Module
    before: list[Record]
    """The baseline on the test rows."""
    after: list[Record]
    baseline: Summary
    compiled: Summary
    gain: Gain
    crossed: CrossValidated | None
    notes: list[str]
    conduct: Conduct | None
    routes: dict[str, OnRoute] | None
    snapshot: Snapshot | None
    """The index that the chosen program searches."""
    diagnosis: Diagnosis | None
    routing: Routing | None
    untried: list[str]
    """The dear changes that the minutes were too few for."""
    front: Front
    reached: set[str]
    """The predictors that any row ran."""
    lm_calls: int
    requests: int
    usd: float
    limit_reached: str | None

    @cached_property
    def shown(self) -> tuple[list[Masked], list[Masked]]:
        """`before` and `after` without personal data."""
        after = masked(self.after)
        return after if self.before is self.after else masked(self.before), after


@dataclass(frozen=True)
class Compiled:
    """The result of `honed.compile`. Scores are points from 0 to 100, on the test rows."""

    name: str
    version: int
    run_id: str
    metric: str
    baseline: Summary
    compiled: Summary
    gain: Gain
    verdict: Verdict
    cross_validated: CrossValidated | None
    """A second verdict, from every row, where the test rows were too few to give one."""
    caution: str | None
    """Why the metric may not be one to go by."""
    conduct: Conduct | None
    """How an agent or `tool_call` used its tools."""
    diagnosis: Diagnosis | None
    """For a program that searches: its other scores, and where its wrong answers were lost."""
    routes: dict[str, OnRoute] | None
    """For an assistant: how the rows of each route fared."""
    routing: Routing | None
    """For a router: its accuracy in scope, its recall out of it, its calibration and its confusions."""
    suspects: list[Suspect]
    """Train and dev rows whose label a router doubts."""
    baseline_models: list[str]
    compiled_models: list[str]
    changes: list[str]
    """How the compiled program differs from the baseline. Empty if nothing beat it."""
    candidates: int
    rows: dict[str, int]
    lm_calls: int
    """Made by the search and its confirmation. Stored replies and test scoring are not counted."""
    requests: int
    """The search's distinct requests, whether or not a reply was stored."""
    usd: float
    """Spent on everything, test scoring included."""
    limit_reached: str | None
    """The limit of the budget that ended the search, if one did."""
    front: int
    """How many points its front of score against cost has."""
    test_uses: int
    """How many versions have been scored on these test rows, this one included."""
    audit: list[Finding]
    advice: list[str]
    """What to label next."""
    notes: list[str]
    seconds: float

    @property
    def ref(self) -> str:
        """What to pass to `honed.load` for this very version."""
        return f"{self.name}/{self.version}"

"""The search: settle what needs no model, race rounds of changes against the leader, and confirm on other rows."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import dspy

from honed.bundles.spec import Spec
from honed.core.budget import Budget
from honed.core.run import current_run
from honed.optimizers.confirming import choose, confirm
from honed.optimizers.cutoffs import fitters
from honed.optimizers.demos import Pool
from honed.optimizers.escalating import escalated
from honed.optimizers.glancing import Glance
from honed.optimizers.moves import Move, Moves
from honed.optimizers.objective import Standing
from honed.optimizers.optimizer import Candidate, Optimizer, Task, label
from honed.optimizers.purse import Purse
from honed.optimizers.racing import BARREN_SHARE, FEWEST_ROWS, RACE_SHARE, ROWS_A_CHALLENGER, Race, lead
from honed.optimizers.simplifying import Descent, rungs
from honed.optimizers.survey import survey

FINALISTS = 3
ROUNDS = 6
MOST_CHALLENGERS = 16
WORKED_ROWS = 24
SURVEY_SHARE = 0.3
"""Of the minutes."""
RESORT_MINUTES, RESORT_CALLS = 0.2, 0.7
"""For last resorts: the share of the minutes that is kept, and of what is left of each limit that they may plan for."""

_ONE_ROUND = 200
"""With fewer rows than this to spend, a second round would only starve the first."""


class Search(Optimizer):
    """Works on any module, through its knobs, predictors and trained parts."""

    def __init__(self, task: Task, budget: Budget, share: float = 1.0) -> None:
        super().__init__(task, budget, share)
        self._race = Race(self.trials, self.plan.race, self.purse, task.objective)
        self._leaders = [self.start]
        self._fitted: Candidate | None = None
        self._tried: set[str] = set()

    def run(self) -> Candidate:
        """The best candidate that passes every case. The baseline, unless another beats it."""
        if not self.plan.race:
            return self.start
        with self.budget.under():
            limits = self.budget.limits
            # One inside a part that has labels of its own was tuned on those.
            resorts = [each for each in self.trials.last_resorts if self.trials.lessons_of(each) is None]
            self.budget.limit(seconds=self.purse.deadline(RACE_SHARE + 0.1 - RESORT_MINUTES * bool(resorts)))
            self._within_budget(self._climb)
            self.budget.limit(seconds=self.purse.deadline(RACE_SHARE + 0.1))
            self._within_budget(self._simplify)
            for part in resorts if "knobs" in self.task.tune else ():
                self._within_budget(partial(self._escalate, part))
            self.budget.limit(seconds=min(self.purse.deadline(1), limits.seconds))
            finalists = self._finalists()
            self._within_budget(partial(confirm, self, finalists, 2 * len(self._race.exams) + 100))
        return choose(self, finalists)

    def _climb(self) -> None:
        jumps, surveyed, plain = self._survey()
        self._size_up(self._race.exams[:FEWEST_ROWS])
        self._race.score(self.start, min(FEWEST_ROWS, len(self._race.exams)))
        self.failures(self.baseline)
        if self.start is not self.baseline and not self._affordable(self.start):
            self.start.outcome, self._leaders = "too dear to test", [self.baseline]
        if plain and not self.task.objective.minds_cost:
            favourite = self.enter(self._leaders[-1].spec.with_knobs(jumps[0]), self._leaders[-1])
            self._race.score(favourite, min(FEWEST_ROWS, len(self._race.exams)))
            self._crowned(favourite, len(self.failures(self._leaders[-1])))
        worked = min(WORKED_ROWS, int(self._rows_left() / 8))
        pool = Pool(self.trials, self.task.gateway, self.plan.demos, worked)
        moves = Moves(self.task, pool, lambda path: not self.trials.is_last_resort(path))
        moves.jumps, moves.surveyed = jumps, surveyed
        again = [Move("baseline", lambda _: self.baseline.spec)]
        glance = Glance(self.trials, self.budget, self._race.exams, self.task.gateway.concurrency(batched=False))
        for number in range(ROUNDS):
            leader = self._leaders[-1]
            # Even then, other models and their cascade are worth a round, for the front.
            if (number or len(self.task.gateway.models) < 2) and self._perfect(leader):
                self.limit_reached = None
                return
            if number and self._rows_left() < ROWS_A_CHALLENGER and len(self._finalists()) == 1:
                self._race.share = BARREN_SHARE
            rows = self._rows_left()
            rows *= 1 if rows < _ONE_ROUND or number == ROUNDS - 1 else 0.6
            room = min(round(rows / min(ROWS_A_CHALLENGER, len(self._race.exams))), MOST_CHALLENGERS)
            end = self.purse.spent + rows * self.trials.work_a_row
            open_moves = (m for m in moves(self.trials.reached(leader.spec)) if not (m.dear and m.name in self._tried))
            untried = sorted(open_moves, key=lambda move: move.name in self._tried)
            entered = self._enter(leader, itertools.chain(again, untried), room)
            crowded = room < MOST_CHALLENGERS and len(entered) == room
            again = self._contest(leader, entered, end - self.purse.spent) if entered else []
            self.limit_reached = self.purse.nearest_limit if crowded or self._race.cramped else None
            # The first round finds what matters most. Finer settings are then tuned on what the dear ones make of it.
            for part, move in () if number else moves.quoted:
                self._try_dear(part, move)
            self._fit_cutoffs()
            if not entered and self._leaders[-1] is leader:
                break
        for move in moves.dear_strategies(self.trials.reached(self._leaders[-1].spec)):
            self._try_strategy(move, glance)

    def _simplify(self) -> None:
        """Step down to the lowest rung that does all that the leader does."""
        if "knobs" not in self.task.tune or not (found := rungs(self.task.program)):
            return
        descent = Descent(self.trials, self.plan, self.purse)
        for path, knob in found.items():
            leader = self._leaders[-1]
            for value in knob.below(leader.spec.knobs[path], [each.row.labels for each in descent.exams]):
                if descent.holds_up(spec := leader.spec.with_knobs({path: value}), leader):
                    self._race.score(simpler := self.enter(spec, leader), len(self._race.exams))
                    if self._crowned(simpler, len(self.failures(leader))):
                        break

    def _rows_left(self) -> float:
        return self.purse.left(self._race.share) / self.trials.work_a_row

    def _survey(self) -> tuple[list[dict[str, object]], list[str], bool]:
        if not self.trials.prompted or "knobs" not in self.task.tune:
            return [], [], False
        with self.budget.under(seconds=self.purse.deadline(SURVEY_SHARE)):
            return current_run().tab.decided(
                "survey", lambda: survey(self.trials, self.start.spec, self.plan.race, self.task.seed)
            )

    def _enter(self, leader: Candidate, moves: Iterator[Move], room: int) -> dict[Candidate, Move]:
        entered: dict[Candidate, Move] = {}
        while len(entered) < room and (move := next(moves, None)):
            self._tried.add(move.name)
            known, challenger = len(self.candidates), self.enter(move.apply(leader.spec), leader)
            if len(self.candidates) > known or (move.name == "baseline" and challenger is not leader):
                entered[challenger] = move
        return entered

    def _contest(self, leader: Candidate, entered: dict[Candidate, Move], allowance: float) -> list[Move]:
        """Race a round. Returns the other changes that looked good, to be tried on top of the winner."""
        to_mend = len(self.failures(leader))
        mending = [each for each in entered if to_mend and len(self.failures(each)) < to_mend]
        self._race.halve(leader, mending or list(entered), allowance)
        ranked = self._race.ranked(leader, list(entered))
        for each in (each for each in ranked if each is not self.baseline):
            each.outcome = "lost"
        good = (mending and sorted(ranked, key=self.known_failures)) or [
            each for each in ranked if self._race.beats(each, leader)
        ]
        # One that dropped out early has too little behind it to lead, however well it did.
        stayed = (each for each in good if mending or 2 * len(each.raced) >= len(ranked[0].raced))
        if any(self._crowned(each, to_mend) for each in stayed):
            return [entered[each] for each in good if each.outcome == "lost"][:3]
        return []

    def _try_dear(self, part: str, move: Move) -> None:
        leader = self._leaders[-1]
        spec = move.apply(leader.spec)
        if spec == leader.spec or self.trials.lessons_of(part) or dspy.settings.get("honed_dry_run"):
            return

        def in_time() -> bool:
            seconds, least = self.trials.quote(spec, part, self._race.exams)
            fits = self.budget.seconds + seconds <= self.budget.limits.seconds and self.purse.seconds >= 0.99 * least
            self.untried += [label(spec, leader.spec)] * (not fits and math.isfinite(seconds))
            return fits

        if not self._perfect(leader) and current_run().tab.decided("dear", in_time):
            self._contest(leader, {self.enter(spec, leader): move}, self.purse.left(self._race.share))

    def _try_strategy(self, move: Move, glance: Glance) -> None:
        """One that takes several calls is raced alone, with what is left, if it mends some of the leader's errors."""
        leader, objective = self._leaders[-1], self.task.objective
        spec = move.apply(leader.spec)
        if self.limit_reached or (objective.min_score and Standing.of(leader.raced).score >= objective.min_score):
            return
        left = self.purse.left(self._race.share)
        if left >= ROWS_A_CHALLENGER * self.trials.work_for(spec) and glance.promising(spec, leader):
            self._contest(leader, {self.enter(spec, leader): move}, self.purse.left(self._race.share))
            self._fit_cutoffs()

    def _crowned(self, candidate: Candidate, to_mend: int) -> bool:
        """Make it the leader, unless something other than its score rules that out."""
        if len(self.failures(candidate)) > to_mend:
            candidate.outcome = "failed must_pass"
        elif not self._affordable(candidate):
            candidate.outcome = "too dear to test"
        else:
            self._leaders.append(candidate)
            candidate.outcome = "baseline" if candidate is self.baseline else "won"
        return self._leaders[-1] is candidate

    def _fit_cutoffs(self) -> None:
        """Each is exact on the leader's rows, from replies that are mostly stored, so it needs no race."""
        for fit in fitters(self.task, self.trials) if self._leaders[-1] is not self._fitted else ():
            leader, spare = self._leaders[-1], self._rows_left() / 4
            self._race.score(leader, int(min(spare, len(self._race.exams))))
            self._offer(fit(leader.spec, self._race.exams[: len(leader.raced)], spare))
        self._fitted = self._leaders[-1]

    def _escalate(self, part: str) -> None:
        leader, asking = self._leaders[-1], self.trials.asking()
        self._race.score(leader, int(min(self._rows_left(), len(self._race.exams))))
        purse = Purse(self.budget, asking, RESORT_CALLS * self._share)
        purse.usd = RESORT_CALLS * (self.purse.usd - self.trials.usd)
        self._offer(escalated(self.task, asking, purse, leader.spec, self._race.exams[: len(leader.raced)], part))

    def _offer(self, spec: Spec | None) -> None:
        """Crown a spec that was fitted on the leader's rows, if it beats the leader there."""
        leader, known = self._leaders[-1], len(self.candidates)
        fitted = self.enter(spec or leader.spec, leader)
        if len(self.candidates) > known:
            self._race.score(fitted, len(leader.raced))
            fitted.outcome = "lost"
            if self._race.beats(fitted, leader):
                self._crowned(fitted, len(self.failures(leader)))

    def _perfect(self, leader: Candidate) -> bool:
        if self.task.objective.minds_cost or self.failures(leader) or any(record.score < 1 for record in leader.raced):
            return False
        affordable = self._rows_left() / 3
        while len(leader.raced) < min(len(self._race.exams), affordable) and all(
            each.score == 1 for each in leader.raced
        ):
            self._race.score(leader, min(2 * len(leader.raced), len(self._race.exams)))
        return len(leader.raced) == len(self._race.exams) and all(each.score == 1 for each in leader.raced)

    def _incumbent(self) -> Candidate:
        """What the others have to beat: the baseline, or a proven start that the baseline has not overtaken."""
        stands = self.task.proven and self.baseline not in self._leaders and not self.task.objective.minds_cost
        return self.start if stands and not self.known_failures(self.start) else self.baseline

    def _finalists(self) -> list[Candidate]:
        """The incumbent and the last leaders. A free place goes to the challenger most plainly ahead of the leader."""
        leader, incumbent = self._leaders[-1], self._incumbent()
        leaders = [each for each in dict.fromkeys(self._leaders[::-1]) if each is not incumbent]
        others = [each for each in self.candidates if each.outcome in ("lost", "unfinished") and lead(each, leader) > 0]
        best = sorted(others, key=lambda each: -lead(each, leader))[:1]
        return [incumbent, *[each for each in (*leaders, *best) if self._affordable(each)][: FINALISTS - 1]]

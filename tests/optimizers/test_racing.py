"""How many rows a challenger is given at once."""

import pytest

from honed.bundles.spec import Spec
from honed.core.errors import BudgetReached
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.experiments.searching import budgeted
from honed.models.tab import open_tab
from honed.optimizers.objective import Objective
from honed.optimizers.optimizer import Candidate
from honed.optimizers.plan import Exam, Lessons
from honed.optimizers.purse import Purse
from honed.optimizers.racing import Race
from honed.optimizers.trials import Examiner, Trials

from support import doubler, doubling


@pytest.fixture
def raced(server, project):
    """The sizes of the steps that take a challenger towards 40 rows, and the rows that it ends with."""
    server.answer, steps = doubling(lambda *_: True), []
    job = prepare(*read_experiment(doubler(server, models=[server.entry(concurrency=1)])), project / "scratch")

    class Noting(Examiner):
        def score(self, spec, program, rows, metric):
            steps.append(len(rows))
            return super().score(spec, program, rows, metric)

    def race(most_work, calls=None):
        trials, lessons = Trials(job.program, job.metric, {}, Noting()), Lessons([])
        exams = [Exam(row, lessons) for row in job.splits.test]
        challenger = Candidate(Spec.of(job.program, job.gateway.bindings[0]), "challenger")
        with open_tab(None) as tab, budgeted(job, tab) as budget:
            running = Race(trials, exams, Purse(budget, trials), Objective())
            if calls:
                with budget.under(calls=budget.calls + calls), pytest.raises(BudgetReached):
                    running.score(challenger, 40, most_work)
            else:
                running.score(challenger, 40, most_work)
        return steps, len(challenger.raced)

    return race


@pytest.mark.parametrize(("most_work", "steps"), [(120, [8, 32]), (28, [8, 16, 8]), (4, [8])])
def test_after_its_first_rows_a_challenger_takes_as_many_at_once_as_its_allowance_covers(raced, most_work, steps):
    assert raced(most_work) == (steps, sum(steps))


def test_rows_that_were_finished_count_when_the_budget_ends_in_the_middle_of_a_step(raced):
    assert raced(120, calls=21) == ([8, 32], 21)

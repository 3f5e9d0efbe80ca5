import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached

costs = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=60)


@given(costs, st.integers(0, 40), st.floats(0, 10))
def test_no_mix_of_concurrent_calls_goes_past_a_limit(calls, most_calls, most_usd):
    budget, made = Budget(Limits(calls=most_calls, usd=most_usd)), []

    def call(cost):
        worst, share = cost
        with contextlib.suppress(BudgetReached), budget.attempt(worst) as attempt:
            attempt.usd = worst * share
            made.append(attempt.usd)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, calls))
    assert len(made) == budget.calls <= most_calls
    assert budget.usd == pytest.approx(sum(made))
    assert budget.usd <= most_usd + 1e-9


def test_a_call_that_dies_is_charged_its_worst_case():
    budget = Budget(Limits())
    with pytest.raises(TimeoutError), budget.attempt(0.4):
        raise TimeoutError
    assert budget.usd == 0.4


def test_a_phase_has_its_own_limit_and_leaves_the_rest_for_later():
    budget = Budget(Limits(calls=2))
    with budget.under(calls=1):
        with budget.attempt(0):
            pass
        with pytest.raises(BudgetReached, match="lm_calls"), budget.attempt(0):
            pass
    with budget.attempt(0):
        assert budget.calls == 2


def test_an_ordinary_except_cannot_swallow_the_limit():
    with pytest.raises(BudgetReached, match="minutes"), contextlib.suppress(Exception):
        Budget(Limits(seconds=0)).check_time()

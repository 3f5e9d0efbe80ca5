import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.tools.builtin import calculator
from honed.tools.errors import ToolError

CALCULATOR = calculator()
ANSWERS = {
    "0.1 + 0.2": "0.3",
    "12345678901234567.89 + 0.01": "12345678901234567.9",
    "$1,299.99 × 3 =": "3899.97",
    "2 + 3 * 4 - 6 / 4": "12.5",
    "3 x 4": "12",
    "15% of 80": "12",
    "80 * 15%": "12",
    "80 + 15%": "92",
    "80 - 10% - 10%": "64.8",
    "10% + 5%": "0.15",
    "200 * (10% + 5%)": "30",
    "17 % 5": "2",
    "17 // 5": "3",
    "2^3^2": "512",
    "-2**2": "-4",
    "2^-2": "0.25",
    "2^100": str(2**100),
    "1/3": "0.333333333333333",
    "floor(1/3 * 3)": "1",
    "round(2.675, 2)": "2.68",
    "round(-2.5)": "-3",
    "round(1000 * (1 + 5%/365)^(365*30), 2)": "4481.23",
    "sqrt(2)^2": "2",
    "27^(1/3)": "3",
    "sin(pi)": "0",
    "cos(radians(60))": "0.5",
    "exp(100)": "2.68811714181614e+43",
    "log(8, 2)": "3",
    "max(100,200)": "200",
    "sqrt(10,000)": "100",
    "mean(1, 2, 6) + factorial(5)": "123",
}


@pytest.mark.parametrize(("expression", "answer"), ANSWERS.items())
def test_answers_are_those_of_pencil_and_paper(call, expression, answer):
    assert call(CALCULATOR, "calculate", expression=expression) == answer


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("1/0", "divides by zero"),
        ("0^-0.5", "divides by zero"),
        ("sqrt(-1)", "real numbers"),
        ("(-8)^0.5", "real numbers"),
        ("9^9^9", "too large"),
        ("1e999999999", "too large"),
        ("factorial(99999999)", "too large"),
        ("round(1, 10^9)", "too large"),
        ("(" * 400 + "1" + ")" * 400, "nested"),
        ("-" * 900 + "1", "nested"),
        ("1,5 + 2", "does not fit"),
        ("max(1,200, 300)", "without commas"),
        ("abs(1, 2)", "does not take 2"),
        ("print(1)", "does not fit"),
        ("2 +", "not complete"),
        ("", "not complete"),
    ],
)
def test_what_has_no_answer_is_refused_at_once(call, expression, problem):
    started = time.process_time()
    with pytest.raises(ToolError, match=problem):
        call(CALCULATOR, "calculate", expression=expression)
    assert time.process_time() - started < 1


@given(st.lists(st.sampled_from([*"+-*/^%(),.e09", "999", "0.5", "sqrt(", "round(", "log(", "pi", "²"]), max_size=12))
def test_any_text_gives_an_answer_or_a_plain_refusal(call, pieces):
    with suppress(ToolError):
        float(call(CALCULATOR, "calculate", expression="".join(pieces)))

from contextlib import suppress

import pytest

from honed.core.errors import InputError
from honed.tools.builtin import python
from honed.tools.errors import ToolError

PYTHON = python(memory_mb=16)


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("import math\nprint('root')\nmath.sqrt(16)", "root\n4.0"),
        ("{'a': [1, None]}", "{'a': [1, None]}"),
        ("0", "0"),
        ("x = 1", "The code ran and printed nothing."),
        ("class A:\n    def __repr__(self): return 'an A'\na = A()\na", "an A"),
        ("class A: pass\nA()", "[The last value cannot be shown. Print what is needed.]"),
    ],
)
def test_printed_output_and_the_last_value_come_back(call, code, result):
    assert call(PYTHON, "run_python", code=code) == result


def test_output_is_bounded(call):
    result = call(PYTHON, "run_python", code="for i in range(9999): print('x' * 99)\n'y' * 99999")
    assert len(result) < 4000 and result.count("[Cut at") == 2


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("print('before')\n1 / 0", "on line 2. ZeroDivisionError: division by zero\nIt printed:\nbefore"),
        ("def f(:", "on line 1. SyntaxError"),
        ("'a' * 10**9", "limit of 16 MB"),
        ("open('note.txt').read()", "PermissionError"),
        ("open('new.txt', 'w')", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module"),
    ],
)
def test_a_failure_is_a_plain_message(call, project, code, problem):
    (project / "note.txt").write_text("private")
    with pytest.raises(ToolError, match=problem):
        call(PYTHON, "run_python", code=code)


@pytest.mark.parametrize("code", ["while True: pass", "import time\ntime.sleep(9)"])
def test_slow_code_is_stopped(call, code):
    with pytest.raises(ToolError, match="limit of"):
        call(python(seconds=0.1), "run_python", code=code)


def test_a_small_value_with_an_endless_text_does_not_hang_the_caller(call):
    with suppress(ToolError):
        code = "a = [1]\nfor i in range(60): a = [a, a]\na"
        assert len(call(python(seconds=0.1, memory_mb=2), "run_python", code=code)) < 4000


def test_calls_share_nothing(call):
    call(PYTHON, "run_python", code="kept = 1")
    with pytest.raises(ToolError, match="NameError"):
        call(PYTHON, "run_python", code="kept")


def test_a_limit_cannot_be_zero():
    with pytest.raises(InputError):
        python(seconds=0)

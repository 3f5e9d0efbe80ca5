"""`python`: a model's code, run by Monty in a process that can reach nothing."""

import math
from typing import Any

from honed.core.errors import InputError
from honed.core.words import one_line
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

MAX_PRINTED = 2500
MAX_VALUE = 1000

_GRACE_SECONDS = 2


def python(seconds: float = 5, memory_mb: int = 128) -> Toolset:
    """The tool `run_python`. Each call starts afresh, with no files, network or environment."""
    if not (0 < seconds < math.inf and memory_mb >= 1):
        raise InputError("python() needs seconds above 0, and memory_mb of 1 or more.")

    # Running, sleeping and writing out the last value are timed apart.
    @tool(effect="read", timeout=3 * (seconds + _GRACE_SECONDS))
    def run_python(code: str) -> str:
        """Run Python code, with no files or network. Returns what it prints and its last value.

        Args:
            code: The Python code.
        """
        return _run(code, seconds, memory_mb)

    return Toolset("python", [run_python])


def _run(code: str, seconds: float, memory_mb: int) -> str:
    import pydantic_monty as monty

    printed = ""

    def collect(stream: str, text: str) -> None:
        nonlocal printed
        printed += text[: MAX_PRINTED + 1 - len(printed)]

    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_total_sleep_secs=seconds, max_memory=int(memory_mb * 2**20)
    )
    try:
        with monty.Monty(request_timeout=seconds + _GRACE_SECONDS) as pool, pool.checkout(limits=limits) as session:
            value = session.feed_run(code, print_callback=collect)
            shown = "" if value is None else _shown(session, value)
    except monty.MontyError as error:
        cause = error.exception()
        if isinstance(cause, TimeoutError) or (isinstance(error, monty.MontyCrashedError) and error.timed_out):
            problem = f"The code ran past the limit of {seconds:g} seconds."
        elif isinstance(cause, MemoryError):
            problem = f"The code used more than the limit of {memory_mb} MB."
        elif isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
            line = "".join(f" on line {frame.line}" for frame in error.traceback()[-1:])
            problem = f"The code failed{line}. {one_line(error.display('type-msg'), MAX_VALUE)}"
        else:
            problem = f"The code could not be run. {one_line(str(error), MAX_VALUE)}"
        raise ToolError(f"{problem}\nIt printed:\n{_cut(printed, MAX_PRINTED)}" if printed else problem) from None
    parts = _cut(printed, MAX_PRINTED), _cut(shown, MAX_VALUE)
    return "\n".join(filter(None, parts)) or "The code ran and printed nothing."


def _shown(session: Any, value: Any) -> str:
    """A small value can have an enormous text, so that too is made under the limits."""
    from pydantic_monty import MontyRuntimeError

    try:
        text = f"f'{{value}}'[:{MAX_VALUE + 1}]"
        return session.feed_run(text, inputs={"value": value}, print_callback=lambda stream, text: None)
    except MontyRuntimeError:
        # It is too large, or an object of the code's own class that was freed when the code ended.
        return "[The last value cannot be shown. Print what is needed.]"


def _cut(text: str, limit: int) -> str:
    return text.rstrip("\n") if len(text) <= limit else f"{text[:limit]}\n[Cut at {limit:,} characters.]"

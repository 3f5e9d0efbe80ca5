"""Results on standard output; progress, notes and errors on standard error."""

import gc
import json
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from typing import Any, TextIO

import dspy
from rich.console import Console, RenderableType
from rich.text import Text

from honed.core import progress
from honed.core.errors import BudgetReached, Halt, HonedError
from honed.core.files import jsonable
from honed.core.words import one_line

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_QUIET_SECONDS = 1.0


def printable(text: object) -> str:
    """A user's text, unable to steer the terminal."""
    return _CONTROL.sub("\ufffd", str(text))


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


class Output:
    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.as_json, self._stream = as_json, stream
        self._console = _console(stream)

    def result(self, data: Any, *shown: RenderableType) -> None:
        if self.as_json:
            self.line(data)
        else:
            self.show(*shown)

    def show(self, *shown: RenderableType) -> None:
        """For a person only. With `--json` it is left out."""
        for item in () if self.as_json else shown:
            self._console.print(printable(item) if isinstance(item, str) else item, soft_wrap=isinstance(item, str))

    def write(self, piece: str) -> None:
        """Part of a line, for a person only."""
        if not self.as_json:
            print(printable(piece), end="", file=self._stream, flush=True)

    def ask(self, prompt: str) -> str:
        """A line of input. A person at a terminal gets the prompt and line editing; in a log, the line is repeated."""
        typed = sys.stdin.isatty() and not self.as_json
        if typed:
            with suppress(ImportError):
                import_module("readline")
        with redirect_stdout(self._stream):
            line = input(prompt if typed else "")
        self.show(*[f"{prompt}{line}"] * (not typed))
        return line

    def line(self, data: Any) -> None:
        print(json.dumps(jsonable(data)), file=self._stream, flush=True)


class Display(logging.Handler):
    """Bars on a terminal. In a log, one line for each piece of work that took a noticeable time."""

    def __init__(self) -> None:
        super().__init__()
        self.console = _console(sys.stderr)
        self._from_dspy: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            return self.say(message, "dim") if record.name == progress.log.name else None
        if record.name.startswith("dspy"):
            # DSPy repeats a warning for every row, some with a traceback, and its histories are switched off here.
            message = message.split("\n")[0].split(" or inspect the response")[0].rstrip(": ")
            if message in self._from_dspy:
                return None
            self._from_dspy.add(message)
        return self.say(f"Note: {message}", "yellow")

    def say(self, text: str, style: str) -> None:
        self.console.print(printable(text), style=style, soft_wrap=True)

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        label, started = printable(one_line(label, 70)), time.monotonic()
        counter = TaskProgressColumn("{task.completed}/{task.total}")
        columns = TextColumn("{task.description}", markup=False), BarColumn(20), counter, TimeElapsedColumn()
        quiet = not self.console.is_terminal
        with Progress(*columns, console=self.console, transient=True, redirect_stdout=False, disable=quiet) as bars:
            bar = bars.add_task(label, total=total)
            try:
                yield lambda steps: bars.advance(bar, steps)
            except BudgetReached:
                self.say(f"{label} (stopped by the budget)", "dim")
                raise
        if (seconds := time.monotonic() - started) >= _QUIET_SECONDS:
            self.say(f"{label} ({seconds:.0f} s)", "dim")


@contextmanager
def session(as_json: bool, *, news: bool = False) -> Iterator[Output]:
    """One command's run. What a library or the user's code prints goes to standard error.

    With `news`, so does what is logged for information.
    """
    # What is imported by now stays to the end, so no collection need look at it, not even the one at exit.
    if not gc.get_freeze_count():
        gc.freeze()
    display, output, level = Display(), Output(sys.stdout, as_json), progress.log.level
    progress.log.setLevel(logging.INFO if news else level)
    progress.log.addHandler(display)
    dspy_log = logging.getLogger(dspy.__name__)
    dspy_handlers, dspy_log.handlers = dspy_log.handlers, [display]
    try:
        with progress.reporting(display), redirect_stdout(sys.stderr):
            yield output
    except BrokenPipeError:
        raise
    except (HonedError, Halt, OSError) as error:
        display.say(f"Error: {error}", "red")
        raise SystemExit(1) from None
    finally:
        progress.log.removeHandler(display)
        progress.log.setLevel(level)
        dspy_log.handlers = dspy_handlers


def _console(stream: TextIO) -> Console:
    width = None if stream.isatty() else 120
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)

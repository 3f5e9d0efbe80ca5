"""One permitted call: its hooks, timeout and retries, and its result made fit for a model to read."""

import json
import re
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from honed.core.errors import Halt, HonedError, OutOfTime, describe
from honed.core.files import jsonable
from honed.core.progress import log
from honed.core.run import Caller, current_run, running
from honed.core.threads import in_background
from honed.signatures.acting import KNOWLEDGE
from honed.signatures.actions import Call, Observation, Outcome
from honed.tools.errors import OutcomeUnknown, ToolError, Waiting
from honed.tools.hooks import Hook
from honed.tools.policy import ask
from honed.tools.rehearsal import RECEIPT, Rehearsal, disguised, real
from honed.tools.secrets import scrubbed
from honed.tools.tool import Tool

T = TypeVar("T")

FIRST_WAIT = 0.1
LONGEST_ERROR = 300
UNSHOWN = "It was done, but its result cannot be shown."
CUT = "more characters were cut]"

_FRAMES = re.compile(
    r"Traceback \(most recent call last\):\n(?:[ \t].*\n?)*|^ +File \".*\n(?: {4}.*\n?)*", re.MULTILINE
)
_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?(?:[/\\]+[\w.@+-]+){2,}[/\\]+""")


@dataclass(frozen=True)
class Permitted:
    """A call that has passed every check but approval."""

    tool: Tool
    call: Call
    typed: dict[str, Any]
    caller: Caller
    hooks: Sequence[Hook]

    @property
    def private(self) -> bool:
        return self.tool.restricted or any(each.minds_caller for each in self.hooks)

    def veto(self) -> Observation | None:
        """What a hook has against the call."""
        try:
            for hook in (each for each in self.hooks if each.when == "before"):
                self.consult(hook.function, call=real(self.call.model_copy(deep=True)))
        except Exception as error:
            return self.observed("denied", explained(error))
        return None

    def read(self, rehearsal: Rehearsal | None) -> Observation:
        if vetoed := self.veto():
            return vetoed
        try:
            tool, work = self.tool, partial(self.retried, self._run)
            result = rehearsal.read(self.call, tool.policy, work, tool) if rehearsal else work()
            return self.observed("ok", self._text(result, "Nothing was found."))
        except Waiting as inner:
            # A run pauses only at a write.
            return self.observed("failed", f"It waits for the approval {inner.approval.id}.")
        except Exception as error:
            return self.observed("failed", explained(error))

    def write(self) -> Observation:
        """Run it once. Raises `OutcomeUnknown` if there is no telling whether it took effect."""
        try:
            # The run's own time limit must not cut a write short.
            with running(deadline=None):
                result = self.in_time(self._run)
        except Exception as error:
            if _is_silence(error):
                raise OutcomeUnknown(explained(error)) from None
            return self.observed("failed", explained(error))
        try:
            with running(deadline=None):
                return self.observed("ok", self._text(result, RECEIPT))
        except Exception as error:
            return self.observed("ok", f"{UNSHOWN} {explained(error)}")

    def simulate(self, rehearsal: Rehearsal) -> Observation:
        if vetoed := self.veto():
            return vetoed
        try:
            return self.observed("simulated", as_text(rehearsal.write(self.call, self.tool.policy, self.typed)))
        except Exception as error:
            return self.observed("failed", explained(error))

    def consult(self, rule: Callable[..., Any], **given: Any) -> Any:
        """Ask one of the user's functions. By default it is offered the call's arguments."""
        return self.in_time(lambda: ask(rule, given or self.typed, self.caller))

    def in_time(self, work: Callable[[], T]) -> T:
        seconds = min(self.tool.policy.timeout, current_run().seconds_left)
        if not wait([future := in_background(work)], seconds).done:
            raise OutcomeUnknown(f"It did not answer within {seconds:.3g} seconds, and may still be running.")
        try:
            return future.result()
        except OutOfTime:
            raise OutcomeUnknown("It did not answer in time.") from None
        except (Exception, Halt):
            raise
        except BaseException as error:
            raise RuntimeError(f"it raised {type(error).__name__}") from None

    def observed(self, status: Outcome, text: str) -> Observation:
        # The corpus is knowledge, even where a page has a customer's given name.
        text = text if self.tool.spec is KNOWLEDGE else disguised(text)
        text, limit = scrubbed(text).encode(errors="replace").decode(), self.tool.policy.max_output
        if len(text) > limit:
            text = f"{text[:limit]}\n[{len(text) - limit:,} {CUT}"
        return Observation(status=status, text=text, private=self.private)

    def _run(self) -> Any:
        return self.tool.run(self.typed, self.caller)

    def retried(self, work: Callable[[], T]) -> T:
        """For work that changes nothing."""
        for tries in range(self.tool.policy.retries):
            try:
                return self.in_time(work)
            except ToolError:
                raise
            except Exception:
                if (pause := FIRST_WAIT * 2**tries) >= current_run().seconds_left:
                    raise
                time.sleep(pause)
        return self.in_time(work)

    def _text(self, result: Any, nothing: str) -> str:
        try:
            result = self.tool.checked_result(result)
        except ValueError as error:
            raise ToolError(f"The result is not of the declared type: {error}") from None
        for hook in (each for each in self.hooks if each.when == "after"):
            changed = self.consult(hook.function, call=real(self.call.model_copy(deep=True)), result=result)
            result = result if changed is None else changed
        return as_text(result) if result is not None and not (isinstance(result, str) and not result) else nothing


def typed_for(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the tool and its rules get."""
    return tool.typed(arguments if tool.spec is KNOWLEDGE else real(arguments))


def explained(error: Exception) -> str:
    """A failure in one line, with no traceback, folder or secret in it."""
    log.debug("A tool failed:\n%s", scrubbed("".join(traceback.format_exception(error))))
    text = _FRAMES.sub("", scrubbed(str(error))[:20_000])
    if not isinstance(error, HonedError):
        text = _FOLDERS.sub("", f"{type(error).__name__}: {text}".removesuffix(": "))
    return describe(HonedError(text))[:LONGEST_ERROR]


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(jsonable(result), ensure_ascii=False)


def _is_silence(error: BaseException | None) -> bool:
    """Whether the other side may have acted without saying so. Each HTTP library has its own classes for that."""
    for _ in range(10):
        if error is None or isinstance(error, ToolError) or "Connect" in type(error).__name__.replace("Connection", ""):
            return False
        named = re.search(
            "Timeout|Disconnected|ProtocolError|ReadError|IncompleteRead|ChunkedEncoding", type(error).__name__
        )
        if named or isinstance(error, OutcomeUnknown | ConnectionResetError | ConnectionAbortedError):
            return True
        error = error.__cause__ or error.__context__
    return False

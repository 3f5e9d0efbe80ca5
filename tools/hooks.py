"""Functions that run around every real call."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Hook:
    when: Literal["before", "after"]
    function: Callable[..., Any]

    @property
    def minds_caller(self) -> bool:
        parameters = inspect.signature(self.function).parameters.values()
        return any(each.name == "caller" or each.kind is each.VAR_KEYWORD for each in parameters)


def before_call(function: Callable[..., Any]) -> Hook:
    """Run this just before each call. It may name `call` and `caller`, and stops the call by raising `ToolError`."""
    return Hook("before", function)


def after_call(function: Callable[..., Any]) -> Hook:
    """Run this on each result. It may name `call`, `result` and `caller`. What it returns, if anything, replaces it."""
    return Hook("after", function)

"""Functions that run around every real call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Hook:
    when: Literal["before", "after"]
    function: Callable[..., Any]


def before_call(function: Callable[..., Any]) -> Hook:
    """Run this just before each call. It may name `call` and `caller`, and stops the call by raising `ToolError`."""
    return Hook("before", function)


def after_call(function: Callable[..., Any]) -> Hook:
    """Run this on each result. It may name `call`, `result` and `caller`. What it returns, if anything, replaces it."""
    return Hook("after", function)

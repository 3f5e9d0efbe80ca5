"""A tool, whatever it was made from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from honed.core.run import Caller
from honed.signatures.actions import ToolSpec
from honed.tools.policy import Policy


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True, eq=False)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any], Caller], Any]
    """Does the work, on typed arguments. Only the executor calls it, on a thread of its own."""
    policy: Policy = field(default_factory=Policy)
    typed: Callable[[dict[str, Any]], dict[str, Any]] = _unchanged
    """Turns arguments that meet the schema into those that `run` and the rules get, or raises `InvalidArguments`."""
    checked_result: Callable[[Any], Any] = _unchanged
    """Raises `ValueError` for a result that is not what the tool promises."""
    personal: bool = False
    """Its result depends on who is calling."""
    offered_now: Callable[[], ToolSpec | None] | None = None
    """For a tool that someone else can change: how its server describes it at this moment, or None if it is gone."""
    source: Any = None
    """The function that it was made from."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def writes(self) -> bool:
        return self.policy.effect == "write"

    @property
    def restricted(self) -> bool:
        """Whether one caller may get from it what another may not."""
        return self.personal or bool(self.policy.roles or self.policy.allow)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

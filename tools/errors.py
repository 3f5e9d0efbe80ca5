"""How a tool call fails."""

from honed.core.errors import Halt, HonedError
from honed.signatures.actions import Approval


class ToolError(HonedError):
    """Raised by a tool or a hook to refuse. The model reads the message as it is, and the call is not tried again."""


class InvalidArguments(ToolError):
    def __init__(self, problem: str, missing: tuple[str, ...] = ()) -> None:
        super().__init__(problem)
        self.missing = missing
        """The required arguments that were left out."""


class Waiting(Halt):
    """The agent behind a write has paused, so the run that called it pauses too."""

    def __init__(self, approval: Approval) -> None:
        self.approval = approval


class OutcomeUnknown(HonedError):
    """The request may have arrived, and no reply came. A read is tried again; a write waits for a person."""

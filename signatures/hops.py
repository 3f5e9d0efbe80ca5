"""What passes between the members of a team."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

_VERBS = {"task": "gave a task to", "report": "reported to", "handoff": "handed off to", "proposal": "proposed to"}


class Hop(BaseModel):
    """It is no call: it runs nothing, and no metric counts it."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["task", "report", "handoff", "proposal"]
    by: str
    to: str
    text: str = ""
    after: int = 0
    """How many steps the run had by then."""

    def __str__(self) -> str:
        return f"{self.by} {_VERBS[self.kind]} {self.to}" + (f": {self.text}" if self.text else "")

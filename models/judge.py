"""An experiment's `judge:` key."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from honed.core.validation import Settings
from honed.models.entry import ModelEntry
from honed.signatures.grading import RUBRIC


class JudgeSettings(Settings):
    model: ModelEntry
    """It cannot be one of `models`."""
    rubric: str = Field(default=RUBRIC, pattern=r"\S")
    """What makes a reply right, partly right or wrong."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        is_entry = isinstance(given, str | ModelEntry) or (isinstance(given, dict) and "name" in given)
        if is_entry and isinstance(given, dict) and "rubric" in given:
            return {"model": {key: given[key] for key in given if key != "rubric"}, "rubric": given["rubric"]}
        return {"model": given} if is_entry else given

    def found_from(self, folder: Path) -> Self:
        return self.model_copy(update={"model": self.model.found_from(folder)})

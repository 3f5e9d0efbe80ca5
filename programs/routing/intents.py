"""What an experiment says about its labels."""

from typing import Any

from honed.core.validation import Settings


class Intent(Settings):
    description: str = ""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"description": given} if isinstance(given, str) else given

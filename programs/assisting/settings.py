"""What an experiment file says about an assistant: where each label leads, and what is remembered."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from honed.core.errors import InputError, suggest
from honed.core.validation import Settings
from honed.data.shapes import OUT_OF_SCOPE
from honed.data.tables import tidy

OTHERWISE, UNANSWERED, PERSON = "otherwise", "unanswered", "person"
BUILT_IN = ("rag", "agent", "search", "sql", "small_talk", "chat", "escalate", "decline")

Caching = Literal["exact", "semantic", "off"]


class Route(Settings):
    to: str = "template"
    """A built-in route, `template`, or `module:Class`."""
    template: str = ""
    """What to say, with `{blanks}` for slots."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"to": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if self.to not in (*BUILT_IN, "template") and ":" not in self.to:
            own = "Your own program is written module:Class, and a fixed answer {template: TEXT}."
            raise ValueError(f'There is no route "{self.to}". {suggest(self.to, BUILT_IN)} {own}')
        if self.to not in ("escalate", "decline") and bool(self.template.strip()) != (self.to == "template"):
            raise ValueError("Give either template: TEXT, or a program. Only escalate and decline take both.")
        return self

    @property
    def name(self) -> str:
        """The assistant's `route` output. For a program, also its path in the assistant."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self.to.rpartition(":")[2]).lower()


class MemorySettings(Settings):
    keep_days: PositiveFloat | None = Field(default=365, le=36_500)
    """How long a fact is kept. With `null`, for good."""
    recall: int = Field(default=5, ge=1, le=50)
    """The most facts that one prompt is told."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {} if given is True else given


class Routes:
    """Where each label leads. A label that is a route's own name needs no entry."""

    def __init__(self, given: Mapping[str, Route], *, corpus: bool, tools: bool, database: bool = False) -> None:
        lacking = {"rag": not corpus and "corpus", "search": not corpus and "corpus", "agent": not tools and "tools"}
        lacking["sql"] = not database and "database"
        for label, route in given.items():
            if key := lacking.get(route.to):
                raise InputError(f'routes: "{label}" leads to {route.to}, which needs {key}. Add that key.')
        usual = {name: Route(to=name) for name in BUILT_IN if not lacking.get(name)}
        usual |= {route.name: route for route in given.values() if ":" in route.to}
        usual |= {OUT_OF_SCOPE: usual["decline"], PERSON: usual["escalate"], UNANSWERED: usual["decline"]}
        usual[OTHERWISE] = usual.get("rag") or usual.get("agent") or usual.get("sql") or usual["escalate"]
        self.given = dict(given)
        self._known = usual | {tidy(label): route for label, route in given.items()}
        if self.of(UNANSWERED).to not in ("escalate", "decline", "template", "chat"):
            raise InputError("routes: unanswered can lead to escalate, decline, chat or a template.")

    def of(self, label: str) -> Route:
        return self._known.get(tidy(label)) or self._known[OTHERWISE]

    def names(self, label: str) -> bool:
        return tidy(label) in self._known

    def uses(self, name: str) -> bool:
        return any(route.to == name for route in self.given.values())

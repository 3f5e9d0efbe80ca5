"""What an experiment file says about a database: where it is, and how much of it may be read."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from honed.core.validation import Settings
from honed.data.text import path_from

_SQLITE = re.compile(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]*)")


class TableSettings(Settings):
    columns: list[str] = []
    """With none, all that the table has at the compile."""
    filter: str = ""
    """A condition on the rows. It may use `:user`, `:tenant` and `:roles`."""
    description: str = ""
    """What the table holds, for a model that writes a query."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"columns": given} if isinstance(given, list) else {} if given is None else given


class NamedQuery(Settings):
    sql: str
    """With a `:name` for each parameter."""
    description: str = ""
    """A question that it answers, with a `{name}` for each parameter."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"sql": given} if isinstance(given, str) else given


class DatabaseSettings(Settings):
    path: list[Path] = []
    """A SQLite file, or CSV and XLSX files, or a folder of those."""
    url: str | None = None
    """A `sqlite:///` or `postgresql://` URL with no password."""
    url_env: str | None = None
    """The environment variable that holds the URL."""
    namespace: str = "public"
    """PostgreSQL's schema."""
    tables: dict[str, TableSettings] = {}
    """The tables and views that may be read. A list of names will do. With none, all that there are at the compile."""
    queries: dict[str, NamedQuery] = {}
    """With any, no other query runs. See docs/sql.md#named-queries."""
    max_rows: PositiveInt = 1000
    """The rows at which a result is cut."""
    max_bytes: int = Field(default=1_000_000, ge=1000, le=1_000_000_000)
    """The size at which a result is cut."""
    timeout: PositiveFloat = Field(default=10, le=86_400)
    """Seconds for one query. Cancelling the run also stops it."""
    min_confidence: float = Field(default=0.2, ge=0, le=1)
    """A query that is less likely than this to be right is not given as an answer."""
    worded: bool = True
    """Whether a remote model that wrote a query is sent its result, to put it into a sentence."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return location(given) if isinstance(given, str | Path | list) else given
        given = dict(given)
        if isinstance(given.get("path"), str | Path):
            given |= location(given.pop("path"))
        if isinstance(given.get("url"), str) and _SQLITE.match(given["url"]) and not given.get("path"):
            given |= location(given.pop("url"))
        if isinstance(tables := given.get("tables"), list) and all(isinstance(each, str) for each in tables):
            given["tables"] = dict.fromkeys(tables)
        if "tables" in given and not given["tables"] and not given.get("queries"):
            raise ValueError("tables is empty. List the tables that may be read, or remove the key to allow all.")
        return given

    @model_validator(mode="after")
    def _one_place_and_no_secret(self) -> Self:
        if sum(map(bool, (self.path, self.url, self.url_env))) != 1:
            raise ValueError("Give one of path, url and url_env.")
        if self.url_env and not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):
            raise ValueError("url_env is the name of an environment variable, not the URL itself.")
        if self.url and _has_password(self.url):
            raise ValueError(
                "A URL with a password would be stored. Put it in an environment variable, and name that with "
                "database: {url_env: NAME}."
            )
        return self

    def found_from(self, folder: Path) -> Self:
        paths = [path_from(folder, each).absolute() for each in self.path]
        return self.model_copy(update={"path": paths})

    def at(self, place: Any) -> Self:
        """The same lists, filters and limits for a database elsewhere. Its URL may have a password."""
        moved: dict[str, Any] = {"path": [], "url": None, "url_env": None} | location(place)
        return self.model_copy(update=moved).found_from(Path())


def location(place: Any) -> dict[str, Any]:
    if isinstance(place, list | tuple):
        return {"path": [Path(str(each)) for each in place]}
    if file := _SQLITE.match(str(place)):
        return {"path": [Path(file[1])]}
    return {"url": place} if "://" in str(place) else {"path": [Path(place)]}


def _has_password(url: str) -> bool:
    # A password may hold any character, so it is looked for before the URL is split.
    return bool(re.match(r"[^/]*//[^:/@]*:.*@", url)) or any("password" in key for key in parse_qs(urlsplit(url).query))

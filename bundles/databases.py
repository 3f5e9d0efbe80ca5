"""What a bundle knows of its database, and finding that database again. It holds no row and no password."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from honed.bundles.spec import Frozen
from honed.core import settings
from honed.core.errors import BundleError, InputError
from honed.tools.sql.schema import Kind
from honed.tools.sql.settings import DatabaseSettings

if TYPE_CHECKING:
    from honed.tools.sql.database import Database

VARIABLE = "HONED_DATABASE"

Whereabouts = str | Path | Sequence[str | Path]
"""A file, a folder, several files or a URL."""


class DatabaseUsed(Frozen):
    settings: DatabaseSettings
    """With every table and column listed."""
    kinds: dict[str, dict[str, Kind]]
    """Whether each column held text, numbers or dates."""

    @classmethod
    def of(cls, database: "Database") -> Self:
        kinds = {name: {each: table.kind(each) for each in table.columns} for name, table in database.tables.items()}
        return cls(settings=database.pinned(), kinds=kinds)

    def open(
        self, name: str, folder: Path, given: Whereabouts | None, require_trust: Callable[[str], None]
    ) -> "Database":
        """The one that is given, or else a copy in the bundle's `folder`, or else the one that it was compiled on."""
        from honed.tools.sql.database import Database

        saved, given = self.settings, given or os.environ.get(VARIABLE)
        mend = f"Say where it is with database= or {VARIABLE}"
        inside = [folder / each.name for each in saved.path]
        if not given and inside and all(_lies_in(each, folder) for each in inside):
            given = inside
        if not given:
            place = saved.url or (f"the URL in {saved.url_env}" if saved.url_env else ", ".join(map(str, saved.path)))
            require_trust(f"reads the database at {place}, unless database= or {VARIABLE} names another")
            if not all(each.exists() for each in saved.path):
                # The whole project may have moved.
                given = [settings.home().parent / each.name for each in saved.path]
                if not all(Path(each).exists() for each in given):
                    raise BundleError(f"The database of {name} is not at {place}. {mend}, or copy it into {folder}.")
        try:
            database = Database(saved.at(given) if given else saved)
        except InputError as error:
            raise BundleError(f"{name} cannot use this {error} {mend}, or compile it again.") from None
        self._require_same_kinds(name, database)
        return database

    def _require_same_kinds(self, name: str, database: "Database") -> None:
        now = {t.lower(): {c.lower(): k for c, k in each.items()} for t, each in self.of(database).kinds.items()}
        for table, columns in self.kinds.items():
            for column, kind in columns.items():
                # SQLite keeps dates as text, and booleans as numbers.
                if {kind, found := now[table.lower()][column.lower()]} == {"number", "text"}:
                    raise BundleError(
                        f"The database has changed since {name} was compiled: {table}.{column} was {kind} and is now "
                        f"{found}. Compile it again."
                    )


def _lies_in(path: Path, folder: Path) -> bool:
    """A link could lead anywhere."""
    files = [path, *(path.iterdir() if path.is_dir() else ())]
    return path.exists() and all(folder.resolve() in each.resolve().parents for each in files)

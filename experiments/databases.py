"""Opening an experiment's database, and checking the labelled queries against it before anything is spent."""

from dataclasses import replace
from typing import TYPE_CHECKING

from honed.core.errors import InputError
from honed.core.run import running
from honed.core.words import count
from honed.data.rows import Row
from honed.data.splits import Splits
from honed.evaluation.records import circumstances
from honed.experiments.experiment import Experiment
from honed.tools.sql.results import QueryError

if TYPE_CHECKING:
    from honed.tools.sql.database import Database


def database_for(experiment: Experiment) -> "Database | None":
    if not experiment.database:
        return None
    from honed.tools.sql.database import Database

    return Database(experiment.database)


def checked_rows(rows: Splits, database: "Database", notes: list[str]) -> Splits:
    """Where there are filters, its rows are private: a question and its query may tell of one caller's rows."""
    every = [row for each in rows.named().values() for row in each]
    if all(row.labels.get("unanswerable") for row in every):
        raise InputError('"sql" is empty in every row. Fill it in.')
    if blank := sum(bool(row.labels.get("unanswerable")) for row in every):
        notes.append(f"{count(blank, 'row has', 'rows have')} no query and no answer, which means unanswerable.")
    solved = [row for row in every if row.labels.get("sql")]
    empty = sum(not _has_result(row, database) for row in solved)
    if empty > len(solved) / 4:
        mend = " With filters, give each row its user, tenant or roles." * database.filtered
        notes.append(f"{empty} of {len(solved)} labelled queries give no rows, which a wrong query does too.{mend}")
    if not database.filtered:
        return rows

    def asks(row: Row) -> bool:
        """An assistant has other rows too."""
        return "sql" in row.labels or "route" not in row.labels

    def private(some: list[Row]) -> list[Row]:
        return [replace(row, setting=row.setting | {"private": True}) if asks(row) else row for row in some]

    return replace(rows, train=private(rows.train), dev=private(rows.dev))


def _has_result(row: Row, database: "Database") -> bool:
    with running(**circumstances(row)):
        try:
            return any(value not in (None, 0) for each in database.query(row.labels["sql"]) for value in each)
        except QueryError as error:
            raise InputError(f'{row.origin}: its "sql" cannot be run. {error} Mend it or delete the row.') from None

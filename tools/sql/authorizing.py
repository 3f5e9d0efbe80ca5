"""PostgreSQL has no authorizer, so its planner is asked what a query would read and call."""

import re
from collections.abc import Iterator
from typing import Any

from honed.tools.sql.checking import FUNCTIONS
from honed.tools.sql.fencing import RESULT, Fenced, quoted
from honed.tools.sql.results import QueryError

# Any other scan reads a relation, calls a function for its rows, or has expressions that a plan does not show.
_OWN_SCANS = ("CTE Scan", "Subquery Scan", "WorkTable Scan")
_NAMES = ("Alias", "CTE Name", "Subplan Name")
_NAME = r'(?:"(?:[^"]|"")*"|\w+)'
_TOKEN = re.compile(rf"'(?:[^']|'')*'|(?P<type>::)?(?P<schema>{_NAME}\.)?(?P<name>{_NAME})(?P<call>\()?")
# An immutable function sees nothing but its arguments.
_IMPURE = """
    SELECT 1 FROM pg_proc WHERE proname = ANY(%s) AND pronamespace = 'pg_catalog'::regnamespace
    GROUP BY proname HAVING bool_and(provolatile <> 'i')
"""


def authorize(connection: Any, query: Fenced, namespace: str) -> None:
    """It is planned on a row of nulls for each table, so whatever else its plan reads is outside the fence."""
    stand_ins = []
    for table in query.tables:
        row = f"(NULL::{quoted(namespace)}.{quoted(table.name)})"
        columns = ", ".join(f"{row}.{quoted(each)}" for each in table.columns)
        stand_ins.append(f"{quoted(table.name)} AS MATERIALIZED (SELECT {columns})")
    lead = f"WITH {', '.join(stand_ins)} " if stand_ins else ""
    probe = f"EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) {lead}SELECT * FROM (\n{query.inside}\n) AS {RESULT}"
    # Asking for a binary reply makes the server take one statement and no more.
    facts = list(_facts(connection.execute(probe, binary=True, prepare=False).fetchone()[0]))
    scans = any(key == "Node Type" and "Scan" in text and text not in _OWN_SCANS for key, text in facts)
    tokens = (token for key, text in facts if key not in _NAMES for token in _TOKEN.finditer(text))
    calls = [each for each in tokens if each["call"] and not each["type"]]
    unlisted = [*{each["name"].strip('"').lower() for each in calls} - FUNCTIONS]
    # With an empty search path, the plan gives a schema for each function that is not PostgreSQL's own.
    foreign = any(each["schema"] for each in calls)
    if scans or foreign or (unlisted and connection.execute(_IMPURE, [unlisted]).fetchone()):
        raise QueryError("The query would read a table or call a function that is not listed.")


def _facts(part: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every text in a plan, with its key."""
    if isinstance(part, dict):
        yield from (fact for name, each in part.items() for fact in _facts(each, name))
    elif isinstance(part, list):
        yield from (fact for each in part for fact in _facts(each, key))
    elif isinstance(part, str):
        yield key, part

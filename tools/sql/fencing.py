"""The second layer: each table's name is bound to its listed columns and the caller's rows, around the query.

So `*`, a subquery or a whole-row reference has nothing else to find, whatever the parser made of it.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from sqlglot import exp

from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.run import Caller
from honed.tools.sql.checking import parse, require_allowed, written
from honed.tools.sql.results import QueryError
from honed.tools.sql.schema import Table

CALLER = ("user", "tenant", "roles")
INNER = f"honed_{secrets.token_hex(8)}_"
"""Begins the names under which real tables are read. A query cannot know it."""
RESULT = "honed_result"

# Nothing is pushed through these, so a query's own conditions never meet a hidden row and cannot fail on one.
_BARRIER = {"sqlite": "LIMIT -1 OFFSET 0", "postgres": "OFFSET 0"}
_MARK = {"sqlite": "?", "postgres": "$"}


@dataclass(frozen=True)
class Fenced:
    text: str
    values: list[str | None]
    tables: list[Table]
    inside: str
    """The query without its fence."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def fenced(query: str, tables: Iterable[Table], caller: Caller, dialect: str, namespace: str) -> Fenced:
    clauses, values, tables = [], list[str | None](), list(tables)
    for table in tables:
        inner = quoted(INNER + digest(table.name))
        columns = ", ".join(f"{quoted(table.name)}.{quoted(each)}" for each in table.columns)
        body = f"SELECT {columns} FROM {quoted(namespace)}.{quoted(table.name)}"
        if table.filter:
            body += f" WHERE {_bound(table, caller, dialect, namespace, values)}"
        # A view may hide rows too.
        if table.filter or table.is_view:
            body += f" {_BARRIER[dialect]}"
        # Otherwise a table that is named twice would be copied whole, and its indexes not used.
        inline = "AS" if table.filter else "AS NOT MATERIALIZED"
        clauses += [f"{inner} {inline} ({body})", f"{quoted(table.name)} {inline} (SELECT * FROM {inner})"]
    lead = f"WITH {', '.join(clauses)} " if clauses else ""
    return Fenced(f"{lead}SELECT * FROM (\n{query}\n) AS {RESULT}", values, tables, query)


def _bound(table: Table, caller: Caller, dialect: str, namespace: str, values: list[str | None]) -> str:
    """The filter with a mark for each of the caller's values, which are added to `values`."""
    try:
        condition = _condition(table.filter, dialect, namespace).copy()
    except QueryError as error:
        raise InputError(f'database: the filter of "{table.name}": {error}') from None
    blanks = list(condition.find_all(exp.Placeholder))
    given: dict[str, list[str | None]] = {"user": [caller.user], "tenant": [caller.tenant]}
    given["roles"] = [*sorted(caller.roles)] or [None]
    # Beside a user or a tenant, having no role is an ordinary state.
    needed = {each.name for each in blanks} - {"roles"} or {each.name for each in blanks}
    for blank in blanks:
        marks = []
        for value in given[blank.name]:
            values.append(value or None)
            marks.append(exp.var(f"{_MARK[dialect]}{len(values)}"))
        if blank.name == "roles" and blank.parent:
            blank.parent.set("field", None)
            blank.parent.set("expressions", marks)
        else:
            blank.replace(marks[0])
    known = all(any(given[name]) for name in needed)
    return f"({written(condition.this, dialect)})" + ("" if known else " AND 1 = 0")


@lru_cache(maxsize=256)
def _condition(text: str, dialect: str, namespace: str) -> exp.Expr:
    tree = parse(f"SELECT 1 WHERE {text}", dialect)
    if {name for name, value in tree.args.items() if value} != {"expressions", "where"} or tree.find(exp.With):
        raise QueryError("It has to be one condition, as would follow WHERE.")
    for blank in tree.find_all(exp.Placeholder, exp.Parameter):
        if blank.name not in CALLER or isinstance(blank, exp.Parameter):
            raise QueryError("It can use only :user, :tenant and :roles.")
        alone = isinstance(blank.parent, exp.In) and blank.arg_key != "this" and len(blank.parent.expressions) < 2
        if blank.name == "roles" and not alone:
            raise QueryError(":roles is a list. Write COLUMN IN :roles, or 'admin' IN :roles.")
    # A bundle from elsewhere brings its filters, so they can do no more than a query can.
    for node in tree.walk():
        if not (isinstance(node, exp.Placeholder) or isinstance(node.args.get("field"), exp.Placeholder)):
            require_allowed(node, dialect)
    # Its own subqueries read the real tables, which no name in a query can then stand in for.
    for table in tree.find_all(exp.Table):
        if not table.db and isinstance(table.this, exp.Identifier):
            table.set("db", exp.to_identifier(namespace, quoted=True))
    return tree.args["where"]

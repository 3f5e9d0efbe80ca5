"""Named queries: where there are any, a query runs only if it is one of them with values for its parameters."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from honed.tools.sql.checking import parse, written
from honed.tools.sql.fencing import CALLER
from honed.tools.sql.results import QueryError


def parameters(sql: str, dialect: str) -> list[str]:
    names = list(dict.fromkeys(each.name for each in parse(sql, dialect).find_all(exp.Placeholder, bfs=False)))
    if any(name in CALLER or not name.isidentifier() for name in names):
        raise QueryError("Write each parameter as :name. Put :user, :tenant and :roles in a table's filter instead.")
    return names


def filled(sql: str, values: Mapping[str, Any], dialect: str) -> str:
    """Each value becomes one literal in the tree, so it cannot be read as SQL."""
    tree = parse(sql, dialect)
    for blank in list(tree.find_all(exp.Placeholder)):
        if not isinstance(value := values.get(blank.name), str | int | float):
            raise QueryError(f'The parameter "{blank.name}" needs a text or a number.')
        blank.replace(exp.convert(value))
    return written(tree, dialect)


def is_instance(sql: str, named: str, dialect: str) -> bool:
    return _matches(parse(sql, dialect), parse(named, dialect), {})


def _matches(given: Any, pattern: Any, values: dict[str, Any]) -> bool:
    if isinstance(pattern, exp.Placeholder):
        value = given.this if isinstance(given, exp.Neg) else given
        return isinstance(value, exp.Literal | exp.Boolean) and values.setdefault(pattern.name, given) == given
    if isinstance(pattern, list):
        same = isinstance(given, list) and len(given) == len(pattern)
        return same and all(_matches(one, other, values) for one, other in zip(given, pattern, strict=True))
    if not isinstance(pattern, exp.Expr) or type(given) is not type(pattern):
        return (given or None) == (pattern or None)
    if isinstance(pattern, exp.Identifier):
        return given.name.lower() == pattern.name.lower()
    return all(_matches(given.args.get(key), pattern.args.get(key), values) for key in {*given.args, *pattern.args})

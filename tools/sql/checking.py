"""The first layer: a query is parsed, and all of it has to be on a list. What runs is written out from the tree."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from honed.tools.sql.results import QueryError
from honed.tools.sql.schema import Schema, named

MAX_CHARACTERS = 20_000

_FUNCTIONS = """
    count sum total avg min max group_concat string_agg bool_and bool_or stddev stddev_pop stddev_samp variance var_pop
    var_samp corr percentile_cont percentile_disc mode row_number rank dense_rank percent_rank cume_dist ntile lag lead
    first_value last_value nth_value abs round ceil ceiling floor trunc sign mod power pow sqrt exp ln log log10
    greatest least coalesce ifnull nullif iif lower upper length char_length trim ltrim rtrim substr substring replace
    instr position strpos left right concat concat_ws initcap split_part like glob printf date time datetime julianday
    unixepoch strftime date_trunc date_part extract age make_date to_char to_date now current_date current_time
    current_timestamp cast
"""
_SYNTAX = """
    Select Union Intersect Except Subquery With CTE From Join Where Group Having Order Ordered Limit Offset Fetch
    LimitOptions Distinct Table TableAlias Alias Column Identifier Star Literal Null Boolean Paren Tuple Var DataType
    DataTypeParam Interval Window WindowSpec Filter WithinGroup Rollup And Or Not EQ NEQ GT GTE LT LTE Is NullSafeEQ
    NullSafeNEQ In Between Like ILike Glob Escape Exists Any All Add Sub Mul Div Mod Neg Pow DPipe Case If Cast Collate
    TsOrDsToTimestamp AtTimeZone
"""
_TYPES = "TEXT VARCHAR CHAR INT SMALLINT BIGINT DECIMAL FLOAT DOUBLE BOOLEAN DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL"
FUNCTIONS, SYNTAX, TYPES = (frozenset(each.split()) for each in (_FUNCTIONS, _SYNTAX, _TYPES))

# It would print each statement that it only half understands. Those are refused here.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Checked:
    text: str
    """To run inside the fence."""
    tables: tuple[str, ...]


def parse(sql: str, dialect: str) -> exp.Query:
    if len(sql) > MAX_CHARACTERS or "\0" in sql:
        raise QueryError(f"A query has at most {MAX_CHARACTERS:,} characters, and no NUL.")
    try:
        statements = [each for each in sqlglot.parse(sql, dialect) if each and not isinstance(each, exp.Semicolon)]
    except Exception as error:
        # Not only its own errors: odd text also meets its assertions and Python's limit on nesting.
        first = (getattr(error, "errors", None) or [{}])[0]
        near = f' near "{first["highlight"][:40]}"' if first.get("highlight") else ""
        raise QueryError(f"This is not valid SQL{near}.") from None
    if len(statements) != 1 or not isinstance(tree := statements[0], exp.Select | exp.SetOperation):
        raise QueryError("Only one SELECT statement can be run.")
    return tree


def written(tree: exp.Expr, dialect: str) -> str:
    try:
        return tree.sql(dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
    except (SqlglotError, RecursionError, ValueError, TypeError, AttributeError):
        raise QueryError(f"The query uses something that {dialect} does not have.") from None


def check(sql: str, schema: Schema, dialect: str) -> Checked:
    tree = parse(sql, dialect)
    for node in tree.walk():
        require_allowed(node, dialect)
    tables = sorted(set(_tables(tree, schema)))
    columns = [column for table in tables for column in schema[table].columns]
    own = [each.alias for each in tree.find_all(exp.Alias)]
    own += [column.name for each in tree.find_all(exp.TableAlias) for column in each.columns]
    for column in list(tree.find_all(exp.Column)):
        if column.args.get("db") or not (column.is_star or named(column.name, [*columns, *own])):
            if not (dialect == "sqlite" and is_quoted_text(column)):
                raise QueryError(f'There is no column "{column.name[:60]}" in {", ".join(tables) or "the query"}.')
            column.replace(exp.Literal.string(column.name))
    if dialect == "postgres":
        # It folds bare names to lower case, and so would not find a column called "Total".
        for name in tree.find_all(exp.Identifier):
            name.set("this", named(name.name, [*columns, *tables]) or (name.name if name.quoted else name.name.lower()))
            name.set("quoted", True)
    return Checked(written(tree, dialect), tuple(tables))


def is_quoted_text(column: exp.Column) -> bool:
    """SQLite reads the right side of `city = "Oslo"` as text, if there is no such column."""
    compared = isinstance(column.parent, exp.EQ | exp.NEQ | exp.Like | exp.In) and column.arg_key != "this"
    return compared and not column.table and bool(column.this.args.get("quoted"))


def _require_function(node: exp.Expr, dialect: str) -> None:
    """It goes by the name that would be sent, since sqlglot has its own for most functions."""
    if (kind := type(node).__name__) not in SYNTAX:
        called = re.match(r"(\w+)(?:\(|$)", written(node, dialect))
        if not (called and called[1].lower() in FUNCTIONS):
            raise QueryError(f"The function {called[1].lower() if called else kind} is not allowed.")


def require_allowed(node: exp.Expr, dialect: str) -> None:
    kind = type(node).__name__
    if isinstance(node, exp.DataType):
        allowed = getattr(node.this, "name", "") in TYPES
    elif isinstance(node, exp.Var):
        allowed = bool(re.fullmatch(r"[A-Za-z_]+", node.name))
    elif isinstance(node, exp.In):
        # SQLite reads `x IN name` as a table.
        allowed = not node.args.get("field")
    elif isinstance(node, exp.Trim) and (characters := node.expression):
        # It takes the product of its two lengths, and cannot be interrupted.
        allowed = isinstance(characters, exp.Literal) and len(characters.name) <= 100
    elif isinstance(node, exp.Func):
        _require_function(node, dialect)
        allowed = True
    else:
        allowed = kind in SYNTAX
    if not allowed:
        raise QueryError(f"This is not allowed in a query: {node.sql(dialect)[:60] or kind}")


def _tables(tree: exp.Query, schema: Schema) -> Iterator[str]:
    """The listed tables that it reads. Its CTEs are renamed, so a name used outside their scope finds nothing."""
    own: dict[str, str] = {}
    for cte in tree.find_all(exp.CTE):
        if named(cte.alias, schema):
            raise QueryError(f'"{cte.alias}" is a table. Give the WITH clause another name.')
        renamed = own.setdefault(cte.alias.lower(), f"honed_with_{len(own)}")
        cte.args["alias"].set("this", exp.to_identifier(renamed))
    for table in list(tree.find_all(exp.Table)):
        plain = isinstance(table.this, exp.Identifier) and not (table.args.get("db") or table.args.get("catalog"))
        if plain and table.name.lower() in own:
            if not table.alias:
                table.set("alias", exp.TableAlias(this=table.this.copy()))
            table.set("this", exp.to_identifier(own[table.name.lower()]))
        elif plain and (name := named(table.name, schema)):
            table.this.set("this", name)
            yield name
        else:
            given = ".".join(part.name for part in table.parts)[:60]
            raise QueryError(f'There is no table "{given}". The tables are {", ".join(list(schema)[:50])}.')

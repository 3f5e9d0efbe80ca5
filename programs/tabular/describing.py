"""Choosing the tables that a question needs, and describing them to a model."""

from collections.abc import Sequence

from sqlglot import exp

from honed.models.embedded.encoders import Encoder
from honed.programs.tabular.linking import Linker, Mention
from honed.programs.tabular.wording import FILLERS, name_words, words
from honed.tools.sql.database import Database
from honed.tools.sql.schema import Schema, Table

FEW_VALUES = 12
"""A column with no more than this is a set of choices, which a model cannot guess."""
_DIALECTS = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


def picked(
    question: str, mentions: Sequence[Mention], used: Sequence[str], schema: Schema, encoder: Encoder, count: int
) -> list[Table]:
    """The likeliest first, then any table that joins two of them. `used` are those that similar questions read."""
    asked, holding = set(words(question)) - FILLERS, {table for each in mentions for table, _ in each.values}
    scores = {
        name: 2 * (set(name_words(name)) <= asked)
        + min(len(asked.intersection(name_words(" ".join(table.columns)))), 2) / 2
        + (name in holding)
        + float(name in used)
        for name, table in schema.items()
    }
    if len(schema) > count:
        about = [" ".join(name_words(f"{t.name} {t.description} {' '.join(t.columns)}")) for t in schema.values()]
        alike = encoder.encode(about, "document") @ encoder.encode([question])[0]
        scores = {name: score + 3 * float(each) for (name, score), each in zip(scores.items(), alike, strict=True)}
    best = sorted(schema, key=lambda name: -scores[name])[:count]
    linking = [n for n, t in schema.items() if len({to for to, _ in t.references.values()}.intersection(best)) > 1]
    return [schema[name] for name in dict.fromkeys([*best, *linking[:count]])]


def described(tables: Sequence[Table], database: Database, linker: Linker | None) -> str:
    """With a `linker`, each set of choices is listed and each form of date shown, as far as the caller may read it."""
    lead = f"in {_DIALECTS[database.dialect]}"
    if queries := database.settings.queries:
        lines = [f"-- {each.description or name}\n{each.sql.strip()}" for name, each in queries.items()]
        return "\n".join([f"{lead}. Copy one of these queries exactly, with a literal for each :parameter.", *lines])

    def name(text: str) -> str:
        return exp.to_identifier(text).sql(database.dialect)

    def column(table: Table, each: str) -> str:
        parts = [name(each), table.columns[each].upper()]
        if each in table.references:
            parts.append("REFERENCES {}({})".format(*map(name, table.references[each])))
        elif linker and (date := linker.date_in((table.name, each))):
            parts.append(f"/* such as {literal(date)} */")
        elif linker and 0 < len(values := linker.values((table.name, each))) <= FEW_VALUES:
            parts.append(f"/* {', '.join(literal(one) for alike in values.values() for one in alike[:4])} */")
        return " ".join(filter(None, parts))

    lines = [
        f"CREATE TABLE {name(table.name)} ({', '.join(column(table, each) for each in table.columns)});"
        + (f" -- {table.description}" if table.description else "")
        for table in tables
    ]
    return "\n".join([lead, *lines])


def found_values(mentions: Sequence[Mention], tables: Sequence[Table]) -> str:
    shown = {table.name for table in tables}
    held = (f"{t}.{c} = {literal(value)}" for each in mentions for (t, c), value in each.values.items() if t in shown)
    return "; ".join(list(dict.fromkeys(held))[:24])


def literal(text: str) -> str:
    return exp.Literal.string(text).sql()

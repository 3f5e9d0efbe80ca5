"""The tables and columns that may be read, and how the tables join."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from honed.core.errors import InputError, suggest
from honed.tools.sql.settings import TableSettings

Kind = Literal["text", "number", "date", "other"]
Place = tuple[str, str]
"""A table and one of its columns."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    """Each one's declared type."""
    references: dict[str, Place] = field(default_factory=dict)
    is_view: bool = False
    filter: str = ""
    description: str = ""

    def kind(self, column: str) -> Kind:
        declared = self.columns[column].lower()
        if re.search(r"date|timestamp", declared):
            return "date"
        if re.search(r"\[|array|blob|bytea|json|interval|point|bool|^time", declared):
            return "other"
        return "number" if re.search(r"int|real|floa|doub|num|dec", declared) else "text"


Schema = Mapping[str, Table]


def named(name: str, names: Iterable[str]) -> str | None:
    """The one that is spelt so, or else so apart from case."""
    alike = [each for each in names if each.lower() == name.lower()]
    return name if name in alike else next(iter(alike), None)


def listed(found: Schema, wanted: Mapping[str, TableSettings]) -> dict[str, Table]:
    """Only what is listed, in the database's own spelling."""
    if not found:
        raise InputError("database: it has no table that can be read.")
    tables = {}
    for given, settings in (wanted or dict.fromkeys(found, TableSettings())).items():
        if not (name := named(given, found)):
            raise InputError(f'database: there is no table "{given}". {suggest(given, found)}')
        if name in tables:
            raise InputError(f'database: the table "{name}" is listed twice. Keep one entry.')
        has, columns = found[name].columns, {}
        for each in settings.columns or has:
            if not (column := named(each, has)):
                raise InputError(f'database: the table "{name}" has no column "{each}". {suggest(each, has)}')
            columns[column] = has[column]
        tables[name] = replace(found[name], columns=columns, filter=settings.filter, description=settings.description)
    return {name: replace(table, references=_references(table, tables)) for name, table in tables.items()}


def _references(table: Table, tables: Schema) -> dict[str, Place]:
    """Foreign keys between listed columns. Where none is declared, `customer_id` leads to `customers`."""
    found = {}
    for column in table.columns:
        if column in table.references:
            other, key = table.references[column]
            if (target := named(other, tables)) and (unique := named(key or "id", tables[target].columns)):
                found[column] = target, unique
        elif stem := re.fullmatch(r"(.+?)_?(?:id|key|code|name)", column.lower()):
            spellings = (stem[1], f"{stem[1]}s", f"{stem[1]}es", f"{stem[1][:-1]}ies")
            target = next(filter(None, (named(each, tables) for each in spellings)), None)
            keys = (column, column[len(stem[1]) :].lstrip("_"))
            if target and target != table.name:
                unique = next(filter(None, (named(each, tables[target].columns) for each in keys)), None)
                found |= {column: (target, unique)} if unique else {}
    return found

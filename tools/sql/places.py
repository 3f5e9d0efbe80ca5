"""Which column of which table a part of a query is about."""

from sqlglot import exp

from honed.tools.sql.schema import Place, Schema, named


def place_compared(value: exp.Expr, schema: Schema) -> Place | None:
    test = value.find_ancestor(exp.Predicate, exp.Select)
    column = test.find(exp.Column) if isinstance(test, exp.Predicate) else None
    return place_of(column, schema) if column else None


def place_of(column: exp.Column, schema: Schema) -> Place | None:
    select = column.find_ancestor(exp.Select)
    while select:
        for source in (each for each in select.find_all(exp.Table) if each.find_ancestor(exp.Select) is select):
            meant = column.table.lower() in ("", source.alias_or_name.lower())
            if meant and (table := named(source.name, schema)) and (name := named(column.name, schema[table].columns)):
                return table, name
        select = select.find_ancestor(exp.Select)
    return None

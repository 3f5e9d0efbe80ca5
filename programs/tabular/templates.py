"""A solved question with its values taken out, and putting another question's values in."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from pydantic import BaseModel
from sqlglot import exp

from honed.programs.tabular.clues import is_year
from honed.programs.tabular.linking import Linker, Mention, figures
from honed.programs.tabular.wording import words
from honed.tools.sql.checking import is_quoted_text, parse, written
from honed.tools.sql.database import Database
from honed.tools.sql.places import place_compared, place_of
from honed.tools.sql.schema import Place, Schema, named

MASK = "x"
_MOST_WAYS = 64
_DAY = re.compile(r"(?:19|20)\d\d-\d\d")


class Slot(BaseModel, frozen=True):
    kind: str
    """`text`, `pattern` for a LIKE, `number`, `year` or `date`."""
    place: Place | None = None
    """The column that it is compared with."""


class Template(BaseModel, frozen=True):
    sql: str
    """With `{{0}}` and so on inside the literals that are slots, and `{{0+}}` for the year after."""
    slots: tuple[Slot, ...]
    features: tuple[str, ...]
    """What the query does, as a bag of terms."""
    constants: tuple[tuple[Place | None, str], ...] = ()
    """The texts and ids that it names although its question does not."""
    guarded: bool = False
    """It reads a table that has a filter."""

    def filled(self, values: Sequence[str]) -> str:
        def value(blank: re.Match[str]) -> str:
            text = values[int(blank[1])]
            return str(int(text) + 1) if blank[2] else text.replace("'", "''")

        return re.sub(r"\{\{(\d+)(\+?)\}\}", value, self.sql)


def template_of(question: str, sql: str, database: Database) -> tuple[Template, list[Mention]]:
    """Each literal that the question spells out is a slot. The mentions are those of the slots, in their order."""
    tables, tree, said = database.check(sql).tables, parse(sql, database.dialect), words(question)
    for column in list(tree.find_all(exp.Column)):
        if is_quoted_text(column) and not place_of(column, database.tables):
            column.replace(exp.Literal.string(column.name))
    features = _features(tree, database.tables)
    found: dict[Mention, list[exp.Literal]] = {}
    constants: list[tuple[Place | None, str]] = []
    for literal in tree.find_all(exp.Literal, bfs=False):
        place = place_compared(literal, database.tables)
        mention = _mention(literal, said, place)
        if mention and (mention in found or not any(map(mention.overlaps, found))):
            found.setdefault(mention, []).append(literal)
        elif _names_something(literal):
            constants.append((place, literal.name))
    mentions, slots = sorted(found, key=lambda each: each.start), []
    for at, mention in enumerate(mentions):
        first = found[mention][0]
        kind = "pattern" if mention.kind == "text" and "%" in first.name else mention.kind
        for literal in found[mention]:
            old, new = _core(literal), str(at)
            if mention.kind == "number" and literal.is_string and (_DAY.match(old) or is_year(old)):
                kind, old, new = "year", old[:4], new + "+" * (old[:4] != mention.text)
            literal.set("this", literal.name.replace(old, f"{{{{{new}}}}}", 1))
        slots.append(Slot(kind=kind, place=place_compared(first, database.tables)))
    guarded = any(database.tables[name].filter for name in tables)
    text, kept = written(tree, database.dialect), tuple(dict.fromkeys(constants))
    return Template(sql=text, slots=tuple(slots), features=features, constants=kept, guarded=guarded), mentions


def respelt(template: Template, database: Database) -> Template:
    """For a database that spells its names in another case than the one that the template came from."""

    def here(place: Place | None) -> Place | None:
        if place and (table := named(place[0], database.tables)):
            return table, named(place[1], database.tables[table].columns) or place[1]
        return place

    slots = tuple(Slot(kind=each.kind, place=here(each.place)) for each in template.slots)
    constants = tuple((here(place), text) for place, text in template.constants)
    return template.model_copy(update={"slots": slots, "constants": constants})


def masked(said: Sequence[str], mentions: Sequence[Mention]) -> str:
    kept = list(said)
    for mention in sorted(mentions, key=lambda each: -each.start):
        kept[mention.start : mention.end] = [MASK]
    return " ".join(kept)


def fillings(
    slots: Sequence[Slot], mentions: Sequence[Mention], linker: Linker
) -> Iterator[tuple[list[Mention], list[str]]]:
    """Each way to give every slot a mention of its own, with the values. Slots of one sort keep their order."""
    options = [[(each, value) for each in mentions if (value := _value(slot, each, linker))] for slot in slots]
    for _, way in zip(range(_MOST_WAYS), product(*options), strict=False):
        pairs = [(one, other) for other in range(len(way)) for one in range(other)]
        clash = any(way[one][0].overlaps(way[other][0]) for one, other in pairs)
        crossed = (pair for pair in pairs if way[pair[0]][0].start > way[pair[1]][0].start)
        if not clash and not any(way[one] in options[other] and way[other] in options[one] for one, other in crossed):
            yield [mention for mention, _ in way], [value for _, value in way]


def slots_of(sql: str, database: Database) -> dict[str, Place | None]:
    """The column that each parameter of a named query is compared with."""
    blanks = parse(sql, database.dialect).find_all(exp.Placeholder, bfs=False)
    return {each.name: place_compared(each, database.tables) for each in blanks}


def _value(slot: Slot, mention: Mention, linker: Linker) -> str | None:
    if slot.kind == "year":
        return mention.text if mention.kind == "number" and is_year(mention.text) else None
    if slot.kind in ("number", "date"):
        return mention.text if mention.kind == slot.kind else None
    if slot.place in mention.values:
        return mention.values[slot.place]
    if mention.kind == "quoted" or (mention.kind == "text" and (slot.kind == "pattern" or not slot.place)):
        return mention.text
    return next((v for place, v in mention.values.items() if slot.place and linker.akin(slot.place, place)), None)


def _core(literal: exp.Literal) -> str:
    """Without the wildcards of a pattern such as '2024-%'."""
    return re.sub(r"^%+|-?%+$", "", literal.name)


def _mention(literal: exp.Literal, said: list[str], place: Place | None) -> Mention | None:
    core = _core(literal)
    if isinstance(literal.parent, exp.AggFunc | exp.Group | exp.Ordered | exp.Round):
        return None
    for each in figures(said):
        if each.text == core or (literal.is_number and each.kind == "number" and float(each.text) == float(core)):
            return each
    # A year is asked for as the days between two bounds, and the second may be the next year's first.
    for year in (int(core[:4]), *[int(core[:4]) - 1] * (core[4:10] == "-01-01")) if _DAY.match(core) else ():
        if spelt := next((each for each in figures(said) if each.text == str(year)), None):
            return spelt
    wanted = words(core) if literal.is_string else []
    for at in range(len(said) if wanted else 0):
        if said[at : at + len(wanted)] == wanted:
            return Mention(at, at + len(wanted), {place: core} if place else {}, text=core)
    return None


def _names_something(literal: exp.Literal) -> bool:
    """A name or an id, as against a bound, a flag or a format."""
    if isinstance(literal.parent, exp.EQ | exp.NEQ | exp.In):
        return literal.name not in ("0", "1")
    setting = isinstance(literal.parent, exp.Interval | exp.TimeToStr | exp.Date | exp.TimestampTrunc)
    return not setting and any(each.isalpha() for each in literal.name)


def _features(tree: exp.Query, schema: Schema) -> tuple[str, ...]:
    found = set()
    for node in tree.walk():
        if isinstance(node, exp.Column) and (place := place_of(node, schema)):
            found |= {f"column {place[1]}", f"{type(node.parent).__name__} {' '.join(place)}"}
        elif isinstance(node, exp.Table) and (table := named(node.name, schema)):
            found.add(f"table {table}")
        elif isinstance(node, exp.Ordered):
            found.add("Max" if node.args.get("desc") else "Min")
        elif isinstance(node, exp.AggFunc | exp.Not | exp.Or | exp.GT | exp.LT | exp.Group | exp.Div):
            found.add(type(node).__name__)
        elif isinstance(node, exp.NEQ | exp.GTE | exp.LTE):
            found.add({exp.NEQ: "Not", exp.GTE: "GT", exp.LTE: "LT"}[type(node)])
    for output in tree.selects:
        found |= {f"gives {each.name.lower()}" for each in output.find_all(exp.Column)}
        found |= {f"gives {type(each).__name__}" for each in output.find_all(exp.AggFunc)}
    return tuple(sorted(found))

"""Building a simple query from the names in a question, with no model and no precedent.

It covers one table and those that it refers to: conditions, a count, sum, average or extreme, and one grouping. It
gives up unless it can account for every word, and for each in only one way.
"""

import datetime
from collections.abc import Sequence
from contextlib import suppress

from dateutil.relativedelta import relativedelta
from sqlglot import exp

from honed.programs.tabular.clues import Clue, clues, is_year
from honed.programs.tabular.linking import READ_WORDS, Mention
from honed.programs.tabular.wording import name_words, words
from honed.tools.sql.database import Database
from honed.tools.sql.fencing import quoted
from honed.tools.sql.schema import Place, Schema


class _Unclear(Exception):
    pass


def composed(question: str, mentions: Sequence[Mention], database: Database) -> str | None:
    said = words(question)
    found = clues(said, mentions, database.tables) if len(said) <= READ_WORDS else None
    queries: dict[int, list[str]] = {}
    for base in database.tables if found else ():
        with suppress(_Unclear):
            query = _Query(database.tables, base, list(found or ()), said)
            sql = query.written()
            queries.setdefault(len(query.joined), []).append(sql)
    simplest = queries[min(queries)] if queries else []
    return simplest[0] if len(simplest) == 1 else None


class _Query:
    """About the rows of `base`. Each step takes the clues that it uses."""

    def __init__(self, schema: Schema, base: str, found: list[Clue], said: list[str]) -> None:
        self._schema, self._base, self._left, self._said = schema, base, found, said
        self._fixed: set[Place] = set()
        """The columns whose value the question gives."""
        self.joined: dict[str, str] = {}
        targets = [table for table, _ in schema[base].references.values()]
        self._parents = {t: (c, key) for c, (t, key) in schema[base].references.items() if targets.count(t) == 1}
        self._parents.pop(base, None)
        self._named = [each.name for each in found if each.kind == "table"]
        if not (base in self._named or any(table == base for each in found for table, _ in each.places)):
            raise _Unclear
        if not set(self._named) <= {base, *self._parents}:
            raise _Unclear

    def written(self) -> str:
        conditions = self._conditions()
        group, tail = self._group(), ""
        if extreme := self._take("extreme"):
            outputs, tail = self._extreme(extreme, group, conditions)
        else:
            outputs = self._outputs(group)
        if any(each.kind != "table" or not self._uses(each.name) for each in self._left):
            raise _Unclear
        if group:
            outputs, tail = f"{group}, {outputs}", self._grouped(group)
        return f"SELECT {outputs} {self._source(conditions)}{tail}"

    def _uses(self, table: str) -> bool:
        """In "orders and customers", a table that is only named would be left out of the answer."""
        return table == self._base or table in self.joined or (self._base, self._parents[table][0]) in self._fixed

    def _grouped(self, columns: str) -> str:
        """Two customers may have one name."""
        named = (t for t in self.joined if (label := self._label(t)) and columns == _both(*label))
        return f" GROUP BY {', '.join([*(_both(t, self._parents[t][1]) for t in named), columns])}"

    def _source(self, conditions: list[str]) -> str:
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return f"FROM {quoted(self._base)}{''.join(self.joined.values())}{where}"

    def _take(self, *kinds: str, after: Clue | None = None, before: Clue | None = None) -> Clue | None:
        """The first clue of these kinds, or the neighbour of another if it is of them."""
        options = [each for each in self._left if each.kind in kinds]
        if after:
            options = [each for each in self._left if each.start >= after.end][:1]
        elif before:
            options = [each for each in self._left if each.end <= before.start][-1:]
        if not (options and options[0].kind in kinds):
            return None
        self._left.remove(options[0])
        return options[0]

    def _one(self, places: Sequence[Place], *kinds: str) -> Place:
        """The base table's own comes before a parent's."""
        places = [each for each in places if not kinds or self._schema[each[0]].kind(each[1]) in kinds]
        own = [each for each in places if each[0] == self._base]
        if len(fitting := own or [each for each in places if each[0] in self._parents]) != 1:
            raise _Unclear
        return fitting[0]

    def _column(self, place: Place) -> str:
        table, column = place
        if table != self._base:
            own, key = self._parents[table]
            self.joined[table] = f" JOIN {quoted(table)} ON {_both(self._base, own)} = {_both(table, key)}"
        return _both(table, column)

    def _label(self, table: str) -> Place | None:
        own = set(name_words(table))
        labels = (c for c in self._schema[table].columns if set(name_words(c)) - own in ({"name"}, {"title"}, set()))
        return next(((table, each) for each in labels), None)

    def _key(self, table: str) -> Place | None:
        own = set(name_words(table))
        keys = (c for c in self._schema[table].columns if set(name_words(c)) - own in ({"id"}, {"number"}))
        return next(((table, each) for each in keys), None)

    def _conditions(self) -> list[str]:
        found: dict[tuple[Place, str], str] = {}
        while (value := self._take("value")) and (mention := value.mention):
            compare = self._take("compare", before=value)
            place, test = self._figure(value, mention, compare) if not mention.values else self._text(value, mention)
            if (place, test[0]) in found or (compare and mention.values):
                raise _Unclear
            found[place, test[0]] = f"{self._column(place)} {test}"
        return list(found.values())

    def _text(self, value: Clue, mention: Mention) -> tuple[Place, str]:
        # "the city Oslo" says which column is meant, and does not ask for it.
        beside = (e for e in self._left if e.kind == "column" and (e.end == value.start or e.start == value.end))
        told = next((each for each in beside if set(each.places) & set(value.places)), None)
        place = self._one([each for each in value.places if not told or each in told.places])
        self._left = [each for each in self._left if each is not told]
        self._fixed.add(place)
        return place, f"= {exp.Literal.string(mention.values[place]).sql()}"

    def _figure(self, value: Clue, mention: Mention, compare: Clue | None) -> tuple[Place, str]:
        operator, first = compare.name if compare else "=", compare or value
        near = [each for each in self._left if each.kind == "column" and first.start - each.end in (0, 1)]
        near += [each for each in self._left if each.kind == "column" and each.start - value.end in (0, 1) and compare]
        kinds = ("date",) if mention.kind == "date" else ("number", "date") if is_year(mention.text) else ("number",)
        near = [each for each in near if any(self._schema[t].kind(c) in kinds for t, c in each.places)]
        table = next((each.name for each in self._left if each.kind == "table" and each.end == value.start), None)
        if near:
            self._left.remove(near[0])
            place = self._one(near[0].places, *kinds)
        elif table and (key := self._key(table)):
            place = key
        elif "date" in kinds:
            place = self._one([(self._base, each) for each in self._schema[self._base].columns], "date")
        else:
            raise _Unclear
        if self._schema[place[0]].kind(place[1]) != "date":
            return place, f"{operator} {mention.text}"
        return place, _period(self._column(place), operator, mention.text)

    def _group(self) -> str:
        if per := self._take("per"):
            clue = self._take("column", "table", after=per)
        elif clue := self._after_by():
            self._left.remove(clue)
        else:
            return ""
        place = clue and (self._label(clue.name) if clue.kind == "table" else self._one(clue.places))
        if not place or (clue and clue.name == self._base):
            raise _Unclear
        return self._column(place)

    def _after_by(self) -> Clue | None:
        """As in "total amount by city". In "the largest by area" it is no grouping."""
        if not any(each.kind in ("COUNT", "SUM", "AVG") for each in self._left):
            return None
        last = self._left[-1]
        return last if last.kind in ("column", "table") and self._said[: last.start][-1:] == ["by"] else None

    def _outputs(self, group: str) -> str:
        distinct = "DISTINCT " * bool(self._take("distinct"))
        if not (aggregate := self._take("COUNT", "SUM", "AVG")):
            if group:
                raise _Unclear
            # A parent would be listed once for each of its children.
            of_parents = bool(self._named) and self._named[0] != self._base
            return ("DISTINCT " if of_parents else distinct) + self._listed()
        what = self._take("column", "table", after=aggregate)
        if aggregate.kind != "COUNT":
            what = self._take("column", after=what) if what and what.kind == "table" else what
            return f"{aggregate.kind}({self._column(self._own(what, 'number'))})"
        if what and what.name == self._base and not distinct:
            return "COUNT(*)"
        return f"COUNT(DISTINCT {self._column(self._own(what, 'text'))})"

    def _own(self, clue: Clue | None, *kinds: str) -> Place:
        """Through a join, a parent's row would be counted once for each of its children."""
        if not clue or (place := self._one(clue.places, *kinds))[0] != self._base:
            raise _Unclear
        return place

    def _listed(self) -> str:
        asked = [each for each in self._left if each.kind == "column"]
        lead = self._left[0] if self._left else None
        # In "which customer has an email", the column is not what is asked for.
        if asked and lead and lead.kind == "table" and lead.end != asked[0].start:
            raise _Unclear
        if len(asked) > 1 and self._said[asked[-2].end : asked[-1].start][:1] != ["and"]:
            raise _Unclear
        self._left = [each for each in self._left if each.kind != "column"]
        places = [self._one(each.places) for each in asked]
        if not (places or self._named) or self._fixed.intersection(places):
            raise _Unclear
        if not places and (label := self._label(self._named[0])) and label not in self._fixed:
            places = [label]
        if not places and (label or self._named[0] != self._base):
            raise _Unclear
        return ", ".join(map(self._column, places)) or f"{quoted(self._base)}.*"

    def _extreme(self, extreme: Clue, group: str, conditions: list[str]) -> tuple[str, str]:
        """The outputs, and any clauses that follow the conditions. Ties are all kept."""
        following = self._take("column", "table", after=extreme)
        if following and following.kind == "table" and not extreme.places:
            return self._commonest(extreme, following, group)
        by = following if following and following.kind == "column" else extreme
        measure = self._column(self._own(by, "number", "date"))
        if any(each.kind == "column" and each.start == by.end for each in self._left):
            raise _Unclear
        named_first = any(each.kind in ("table", "column") and each.end <= extreme.start for each in self._left)
        if by is not extreme and not named_first:
            return f"{extreme.name}({measure})", ""
        if group:
            raise _Unclear
        outputs = self._listed()
        conditions.append(f"{measure} = (SELECT {extreme.name}({measure}) {self._source(conditions)})")
        return outputs, ""

    def _commonest(self, extreme: Clue, counted: Clue, group: str) -> tuple[str, str]:
        """Not the fewest, since those with none are not in the table."""
        if group or counted.name != self._base or not extreme.counts:
            raise _Unclear
        outputs = self._listed()
        return outputs, f"{self._grouped(outputs)} ORDER BY COUNT(*) DESC LIMIT 1"


def _both(table: str, column: str) -> str:
    return f"{quoted(table)}.{quoted(column)}"


def _period(column: str, operator: str, text: str) -> str:
    """A year, a month or a day, as bounds that also hold for times of day."""
    try:
        year, *rest = map(int, text.split("-"))
        first = datetime.date(year, *[*rest, 1, 1][:2])
        after = first + [relativedelta(years=1), relativedelta(months=1), relativedelta(days=1)][len(rest)]
    except (ValueError, OverflowError):
        raise _Unclear from None
    bounds = {">": f">= '{after}'", ">=": f">= '{first}'", "<": f"< '{first}'", "<=": f"< '{after}'"}
    return bounds.get(operator, f">= '{first}' AND {column} < '{after}'")

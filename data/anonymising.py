"""Labelled rows with placeholders for their personal data, as everything after the reading sees them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from honed.core.errors import suggest
from honed.data.arguments import expected_values, pieces, schemas_of, takes_name_parts, things, tools_of
from honed.data.details import Detail, Details
from honed.data.disguise import Disguise
from honed.data.image_inputs import checksums_in
from honed.data.known import Known
from honed.data.lexicon import plain
from honed.data.names import words_of
from honed.data.originals import Originals, texts_of, with_texts
from honed.data.personal import KINDS, kind_of_field
from honed.data.rows import Row
from honed.data.shapes import LABELLED_BY, Shape
from honed.data.stand_ins import FIRST_SHAPED, is_stand_in, numbered

_ANSWERS = ("answer", "answers")
_KEPT = ("label", "intent", "route", "gold_ids", "gold_quotes", "grades", "failing", "near_miss_id", LABELLED_BY)
"""Labels that name a route, a document or a tool."""


def _kinds(given: Any) -> Any:
    """YAML reads a bare `off` as false."""
    if isinstance(given, bool) or given in ("on", "off"):
        return list(KINDS) if given in (True, "on") else []
    kinds = [given] if isinstance(given, str) else given
    for kind in (each for each in kinds if each not in KINDS) if isinstance(kinds, list) else ():
        raise ValueError(f'"{kind}" is not a kind of personal data. {suggest(str(kind), KINDS)}')
    return kinds


Kinds = Annotated[list[str], BeforeValidator(_kinds)]


class RowAnonymiser:
    """For all the files of one compile or evaluation. With no `kinds`, it changes nothing."""

    def __init__(self, known: Iterable[str] = (), kinds: Collection[str] = KINDS) -> None:
        self.details = Details(known, kinds)
        self.counts, self.touched = Counter[str](), 0
        self._plain, self._numbers = Originals(self.details), dict[tuple[str, str], str]()

    def rows(self, rows: Sequence[Row], shape: Shape) -> list[Row]:
        return self.files({"": rows}, shape)[""]

    def files(self, files: Mapping[str, Sequence[Row]], shape: Shape) -> dict[str, list[Row]]:
        """All are searched before any is changed, since a name that one row announces may stand bare in another."""
        if not self.details.kinds:
            return {name: [replace(row, aside=None) for row in rows] for name, rows in files.items()}
        found = {name: [self._found(row, shape) for row in rows] for name, rows in files.items()}
        self.details.remember(each for rows in found.values() for details in rows for each in details)
        return {
            name: [self._hidden(row, details, shape) for row, details in zip(rows, found[name], strict=True)]
            for name, rows in files.items()
        }

    def notes(self) -> list[str]:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in self.counts.most_common())
        rows = "1 row" if self.touched == 1 else f"{self.touched:,} rows"
        return [f"Personal data in {rows} is replaced by placeholders ({counts})."] if counts else []

    def _found(self, row: Row, shape: Shape) -> list[Detail]:
        found = []
        for text, key in dict.fromkeys([*_texts(row), *texts_of(row.aside)]):
            details = self.details.of(text, key)
            found += [] if details and key in _ANSWERS and self._is_knowledge(text, details, row, shape) else details
        if found and (tools := tools_of(row, shape)):
            # A tool's choices and examples are the program's own words, and are in every prompt anyway.
            own, others = Known(text for text, _ in texts_of(tools)), things(row)
            found = [
                each for each in found if not own.has(*each) and not (each.kind == "name" and each.value in others)
            ]
        return found

    def _is_knowledge(self, answer: str, details: list[Detail], row: Row, shape: Shape) -> bool:
        """It stands in the corpus. With no corpus and no tools, a bare name is what the model is asked to know."""
        if shape.documents is not None or "expected" in row.labels:
            return self.details.known.has("text", answer)
        return set(details) == {Detail("name", " ".join(words_of(answer)))}

    def _hidden(self, row: Row, found: list[Detail], shape: Shape) -> Row:
        texts, user = _texts(row), row.setting.get("user")
        found = found + [each for text, _ in texts for each in self.details.remembered(text)]
        # A group may be a customer. Only which rows share one matters.
        group = self._numbered("group", row.group) if shape.group and row.group else row.group
        if not found:
            return replace(row, group=group, aside=None, originals=self._plain)
        disguise = self._disguise(row, found, texts, shape)
        hidden = replace(row, **_parts(row, lambda text, key: disguise.hide(text)))
        counts = disguise.counts
        if personal_user := bool(user and self.details.of(user, "user")):
            hidden, counts["user"] = replace(hidden, setting=hidden.setting | {"user": self._numbered("user", user)}), 1
        self.counts, self.touched = self.counts + counts, self.touched + bool(counts)
        originals = Originals(self.details, disguise, user if personal_user else None)
        key = row.key if counts else row.given_key
        return replace(hidden, group=group, given_key=key, aside=None, originals=originals)

    def _disguise(self, row: Row, found: list[Detail], texts: list[tuple[str, str]], shape: Shape) -> Disguise:
        schemas, arguments = schemas_of(row, shape), expected_values(row)
        found = [piece for each in found for piece in pieces(each, arguments)]
        # Were it number 1 in every row, a model that copies a demo's placeholder would be scored right.
        wholes = {plain(text) for text, _ in texts_of(row.labels)}
        copied = "expected" in row.labels or any(plain(each.value) in wholes for each in found)
        keys = [key for _, key in texts if kind_of_field(key)]
        first, by_word = FIRST_SHAPED + int(row.key, 16) % 80 if copied else 1, takes_name_parts(schemas, keys)
        disguise = Disguise(self.details.known, first, by_word=by_word, keep_forms="expected" in row.labels)
        disguise.learn(found, (text for text, _ in texts))
        return disguise

    def _numbered(self, kind: str, value: Any) -> str:
        if is_stand_in(value):
            return value
        return self._numbers.setdefault((kind, value), numbered(kind, len(self._numbers) + 1))


def _texts(row: Row) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []

    def note(text: str, key: str) -> str:
        found.append((text, key))
        return text

    _parts(row, note)
    return list(dict.fromkeys(found))


def _parts(row: Row, rewrite: Callable[[str, str], str]) -> dict[str, Any]:
    """The inputs, labels and setting with each text rewritten that could be personal."""

    def field(name: str, value: Any) -> Any:
        if name in ("expected", "results") and isinstance(value, list) and all(isinstance(x, dict) for x in value):
            return [{k: v if k == "name" else with_texts(v, rewrite) for k, v in each.items()} for each in value]
        return with_texts(value, rewrite, name)

    # A stratum lists the labels that are one of a few choices.
    choices = row.stratum.split("/")
    return {
        "inputs": {k: v if k == "tools" or checksums_in({k: v}) else field(k, v) for k, v in row.inputs.items()},
        "labels": {k: v if k in _KEPT or v in choices else field(k, v) for k, v in row.labels.items()},
        "setting": {k: field(k, v) if k == "results" else v for k, v in row.setting.items()},
    }

"""The shapes of labelled files: what each kind of program needs from a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

import pydantic

from honed.core.errors import InputError
from honed.core.files import jsonable
from honed.data.rows import Row, as_text, text_in, texts_in
from honed.data.tables import Columns, Line, MissingColumn, read_table, tidy

OUT_OF_SCOPE = "oos"


@dataclass(frozen=True, kw_only=True)
class Shape:
    renamed: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    """The column that names a row's group."""
    keep_others: bool = False
    """Keep the remaining columns as labels, for a metric of the user's own."""
    documents: Collection[str] | None = None
    """The corpus's ids, which gold ids are checked against."""

    needs: ClassVar[Columns]

    def read(self, path: Path) -> list[Row]:
        return self._rows(read_table(path, self._with_group(self.columns())))

    def read_either(self, path: Path) -> list[Row]:
        """For a file met after the compile, which may have Honed's own headings and no groups."""
        try:
            return self.read(path)
        except MissingColumn as error:
            for plainer in (replace(self, group=None), replace(self, group=None, renamed={})):
                with suppress(MissingColumn):
                    return plainer.read(path)
            raise error from None

    def columns(self) -> Columns:
        return replace(self.needs, renamed=self.renamed)

    def row(self, line: Line) -> Row:
        raise NotImplementedError

    def _with_group(self, columns: Columns) -> Columns:
        named = {"group": columns.renamed.get(self.group, self.group)} if self.group else {}
        return replace(columns, renamed={**columns.renamed, **named})

    def _rows(self, lines: Iterable[Line]) -> list[Row]:
        rows = []
        for line in lines:
            row = self.row(line)
            others = {k: v for k, v in line.values.items() if k not in row.inputs} if self.keep_others else {}
            group = (as_text(line.values.get("group")) or None) if self.group else row.group
            rows.append(replace(row, labels=jsonable(others) | row.labels, group=group, origin=line.origin))
        return rows

    def _gold_ids(self, line: Line) -> list[str]:
        known, ids = self.documents, list[str]()
        for cell in texts_in(line, "gold_ids"):
            whole = known is None or cell in known
            ids += [cell] if whole else [part.strip().replace("\\", "/") for part in re.split(r"[,;|\n]", cell)]
        for doc_id in filter(None, ids):
            if known is not None and doc_id not in known:
                raise line.error(
                    f'the document "{doc_id}" is not in the corpus. A file\'s id is its path inside the corpus folder.'
                )
        return list(filter(None, ids))


class Messages(Shape):
    """Routing: a text and its label."""

    needs = Columns(["text", "label"], aliases={"label": ["intent"]})

    def row(self, line: Line) -> Row:
        return _labelled(Row({"text": text_in(line, "text")}, {}), text_in(line, "label"))


def _labelled(row: Row, label: str) -> Row:
    return replace(row, labels={**row.labels, "label": label, "intent": label}, stratum=label)


def one_spelling(rows: Sequence[Row], known: Iterable[str]) -> list[Row]:
    """Give labels that differ only in case the spelling that is commonest among the known ones."""
    spellings = {OUT_OF_SCOPE: OUT_OF_SCOPE}
    counts = Counter(known)
    for label in sorted(counts, key=lambda label: (counts[label], label), reverse=True):
        spellings.setdefault(label.casefold(), label)
    return [_labelled(row, spellings.get(row.stratum.casefold(), row.stratum)) for row in rows]


class Questions(Shape):
    """Answering: a question, its accepted answers (none if it is unanswerable), and perhaps its documents."""

    needs = Columns(["question", "answers"], ["gold_ids"], {"answers": ["answer"], "gold_ids": ["gold_id"]})

    def row(self, line: Line) -> Row:
        if "answers" not in line.values:
            raise line.error('"answers" is missing. Give an empty list if the question is unanswerable.')
        answers, gold = texts_in(line, "answers"), self._gold_ids(line)
        labels = {"answers": answers, "answer": answers[0] if answers else "", "gold_ids": gold}
        stratum = "answerable" if answers else "unanswerable"
        return Row({"question": text_in(line, "question")}, labels, min(gold, default=None), stratum)


@dataclass(frozen=True, kw_only=True)
class Queries(Shape):
    """Retrieval: a query and its relevant documents, in one file or as BEIR judgements."""

    queries: Path | None = None
    """BEIR's `queries.jsonl`."""

    needs = Columns(["query", "gold_ids"], aliases={"query": ["question"], "gold_ids": ["gold_id"]})

    def read(self, path: Path) -> list[Row]:
        judgements = Columns(["query_id", "corpus_id"], ["score"])
        try:
            return super().read(path)
        except MissingColumn as error:
            try:
                lines = read_table(path, judgements)
            except MissingColumn:
                raise error from None
        return self._rows(self._judged(path, lines))

    def row(self, line: Line) -> Row:
        gold = self._gold_ids(line)
        if not gold:
            raise line.error('"gold_ids" is empty. Name a relevant document or delete the row.')
        grades = line.values.get("grades") or dict.fromkeys(gold, 1)
        return Row({"query": text_in(line, "query")}, {"gold_ids": gold, "grades": grades}, min(gold))

    def _judged(self, path: Path, judgements: list[Line]) -> list[Line]:
        if not self.queries or not self.queries.exists():
            raise InputError(f"{path} holds BEIR judgements, so queries.jsonl has to lie beside the corpus.")
        texts = {
            text_in(line, "_id"): text_in(line, "text")
            for line in read_table(self.queries, Columns(["_id", "text"], aliases={"_id": ["id"]}))
        }
        grades: dict[str, dict[str, float]] = defaultdict(dict)
        numbers: dict[str, int] = {}
        for line in judgements:
            query_id, score = text_in(line, "query_id"), as_text(line.values.get("score")) or "1"
            if query_id not in texts:
                raise line.error(f'the query "{query_id}" is not in {self.queries.name}.')
            if not re.fullmatch(r"-?\d+([.,]\d+)?", score):
                raise line.error(f'the score "{score}" is not a number.')
            if (grade := float(score.replace(",", "."))) > 0:
                grades[query_id][text_in(line, "corpus_id")] = grade
                numbers.setdefault(query_id, line.number)
        return [
            Line(path, numbers[query_id], {"query": texts[query_id], "gold_ids": list(found), "grades": found})
            for query_id, found in grades.items()
        ]


@dataclass(frozen=True, kw_only=True)
class Fields(Shape):
    """A user's own module: a column for each input, and every other column as a label."""

    inputs: Mapping[str, Any]
    """Each input's type."""
    optional: Collection[str] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """The type of each output field in the module's signatures."""
    keep_others: bool = True

    def columns(self) -> Columns:
        required = [name for name in self.inputs if name not in self.optional]
        return Columns(required, [*self.optional, *self.outputs], renamed=self.renamed)

    def row(self, line: Line) -> Row:
        inputs = self.given(line)
        labels = {name: _typed(line, name, kind) for name, kind in self.outputs.items() if _has(line, name)}
        labels = {name: value for name, value in labels.items() if name not in inputs}
        if "answers" in line.values and "answers" not in self.outputs:
            labels["answers"] = texts_in(line, "answers")
            labels.setdefault("answer", next(iter(labels["answers"]), ""))
        gold = self._gold_ids(line)
        if "gold_ids" in line.values:
            labels["gold_ids"] = gold
        closed = [str(labels[name]) for name in labels if (kind := self.outputs.get(name)) is bool or _choices(kind)]
        return Row(inputs, labels, min(gold, default=None), "/".join(closed))

    def given(self, line: Line) -> dict[str, Any]:
        """The row's inputs, without its labels."""
        wanted = (name for name in self.inputs if name not in self.optional or _has(line, name))
        return {name: _typed(line, name, self.inputs[name]) for name in wanted}


def _has(line: Line, column: str) -> bool:
    return line.values.get(column) not in (None, "")


def _choices(kind: Any) -> dict[str, Any]:
    """The values of a `Literal`, under spellings that ignore case."""
    return {tidy(str(option)): option for option in get_args(kind)} if get_origin(kind) is Literal else {}


def _typed(line: Line, column: str, kind: Any) -> Any:
    """A cell as JSON data of the field's type. Spreadsheets hold only text, so "3" may mean 3."""
    value = line.values.get(column)
    is_text = kind is str or (kind is Any and isinstance(value, str))
    if not _has(line, column) or (is_text and not isinstance(value, list | dict)):
        return text_in(line, column)
    adapter = _adapter(Any if is_text else kind)
    try:
        return jsonable(adapter.validate_python(_choices(kind).get(tidy(str(value)), value)))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]["msg"]
    try:
        return jsonable(adapter.validate_json(str(value)))
    except pydantic.ValidationError:
        raise line.error(f'"{column}" is {str(value)[:60]!r}. {problem}.') from None


_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)

"""The shapes of labelled files: what each kind of program needs from a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from honed.core.errors import InputError
from honed.core.files import jsonable
from honed.data.cells import caller_in, facts_in, history_in, people_in, refuse_failed_formulas
from honed.data.documents import Document
from honed.data.rows import Cells, Row, as_text, letters, text_in, texts_in
from honed.data.tables import Columns, Line, MissingColumn, read_table

OUT_OF_SCOPE = "oos"
LABELLED_BY = "labelled_by"
CALLER = ["user", "roles", "tenant"]

GOLD_ALIASES = {"gold_ids": ["gold_id"], "gold_quotes": ["gold_quote"], "roles": ["role"]}


@dataclass(frozen=True, kw_only=True)
class Shape:
    renamed: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    """The column that names a row's group."""
    keep_others: bool = False
    """Keep the remaining columns as labels, for a metric of the user's own."""
    documents: Mapping[str, Document] | None = None
    """The corpus, which gold ids and quotes are looked up in."""
    lost_documents: bool = False
    """A gold id or quote that the corpus lacks is no mistake."""

    needs: ClassVar[Columns]

    def read(self, path: Path) -> list[Row]:
        return self.rows_in(read_table(path, self._with_group(self.columns())))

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

    def rows_in(self, lines: Iterable[Line]) -> list[Row]:
        rows, columns = [], self.columns()
        for line in lines:
            refuse_failed_formulas(line, columns)
            row = self.row(line)
            others = {k: v for k, v in line.values.items() if k not in row.inputs} if self.keep_others else {}
            group = (as_text(line.values.get("group")) or None) if self.group else row.group
            source: dict[str, Any] = {"origin": line.origin, "file": line.path, "aside": people_in(line)}
            source["cells"] = Cells(line.values)
            rows.append(replace(row, labels=jsonable(others) | row.labels, group=group, **source))
        return rows

    def _gold_ids(self, line: Line) -> list[str]:
        known, ids = self.documents, list[str]()
        for cell in texts_in(line, "gold_ids"):
            whole = known is None or cell in known
            ids += [cell] if whole else [part.strip().replace("\\", "/") for part in re.split(r"[,;|\n]", cell)]
        for doc_id in filter(None, ids):
            if known is not None and doc_id not in known and not self.lost_documents:
                raise line.error(
                    f'the document "{doc_id}" is not in the corpus. A file\'s id is its path inside the corpus folder.'
                )
        return list(filter(None, ids))

    def _gold(self, line: Line) -> dict[str, list[str]]:
        """Labels name documents or quotes, never chunks. A quote alone stands for every document that has it."""
        ids, quotes = self._gold_ids(line), texts_in(line, "gold_quotes")
        found = list(ids)
        for quote in quotes if self.documents is not None else ():
            holders = [each for each in ids or self._letters if letters(quote) in self._letters.get(each, "")]
            if not (holders and letters(quote)) and not self.lost_documents:
                where = "the documents of this row" if ids else "the corpus"
                raise line.error(f'the quote "{quote[:60]}" does not stand in {where}. Copy it word for word.')
            found += holders * bool(letters(quote))
        return {"gold_ids": list(dict.fromkeys(found)), **({"gold_quotes": quotes} if quotes else {})}

    @cached_property
    def _letters(self) -> dict[str, str]:
        return {doc_id: letters(each.text) for doc_id, each in (self.documents or {}).items()}


def labeller_in(line: Line) -> dict[str, str]:
    """Any other word in the column says that a person has reviewed the row."""
    return {LABELLED_BY: "model"} if letters(as_text(line.values.get(LABELLED_BY))) == "model" else {}


class Messages(Shape):
    """Routing: a text and its label."""

    needs = Columns(["text", "label"], aliases={"label": ["intent"]})

    def row(self, line: Line) -> Row:
        return _labelled(Row({"text": text_in(line, "text")}, {}), text_in(line, "label"))

    @staticmethod
    def of(text: str, label: str, origin: str) -> Row:
        return _labelled(Row({"text": text}, {}, origin=origin), label)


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

    needs = Columns(
        ["question", "answers"],
        ["gold_ids", "gold_quotes", "key_facts", "history", LABELLED_BY, *CALLER],
        {"question": ["message"], "answers": ["answer", "reply"], **GOLD_ALIASES},
    )

    def row(self, line: Line) -> Row:
        if "answers" not in line.values:
            raise line.error('"answers" is missing. Give an empty list if the question is unanswerable.')
        answers, gold = texts_in(line, "answers"), self._gold(line) | facts_in(line)
        answers = answers or ["\n".join(gold["key_facts"])] if "key_facts" in gold else answers
        labels = {"answers": answers, "answer": answers[0] if answers else "", **gold}
        labels |= labeller_in(line)
        inputs = {"question": text_in(line, "question"), **history_in(line)}
        stratum = "answerable" if answers else "unanswerable"
        return Row(inputs, labels, min(gold["gold_ids"], default=None), stratum, setting=caller_in(line))


@dataclass(frozen=True, kw_only=True)
class Queries(Shape):
    """Retrieval: a query and its relevant documents, in one file or as BEIR judgements."""

    queries: Path | None = None
    """BEIR's `queries.jsonl`."""

    needs = Columns(["query", "gold_ids"], ["gold_quotes", *CALLER], {"query": ["question"], **GOLD_ALIASES})

    def read(self, path: Path) -> list[Row]:
        judgements = Columns(["query_id", "corpus_id"], ["score"])
        try:
            return super().read(path)
        except MissingColumn as error:
            quoted = replace(self.columns(), required=["query", "gold_quotes"], optional=CALLER)
            with suppress(MissingColumn):
                return self.rows_in(read_table(path, self._with_group(quoted)))
            try:
                lines = read_table(path, judgements)
            except MissingColumn:
                raise error from None
        return self.rows_in(self._judged(path, lines))

    def row(self, line: Line) -> Row:
        labels = self._gold(line)
        # A quote that is no longer in the corpus stands for a document that cannot be found.
        if not (gold := labels["gold_ids"] or labels.get("gold_quotes")):
            raise line.error('"gold_ids" is empty. Name a relevant document or delete the row.')
        graded = {"gold_ids": gold, "grades": line.values.get("grades") or dict.fromkeys(gold, 1)}
        return Row({"query": text_in(line, "query")}, labels | graded, min(gold), setting=caller_in(line))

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
            if not re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d\d?)?", score):
                raise line.error(f'the score "{score}" is not a number.')
            if (grade := float(score.replace(",", "."))) > 0:
                grades[query_id][text_in(line, "corpus_id")] = grade
                numbers.setdefault(query_id, line.number)
        return [
            Line(path, numbers[query_id], {"query": texts[query_id], "gold_ids": list(found), "grades": found})
            for query_id, found in grades.items()
        ]

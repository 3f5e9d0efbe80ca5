"""Tables in which each row is a document: exports of help centres and wikis, and BEIR's `corpus.jsonl`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.core.files import digest
from honed.data import sheets, stored
from honed.data.documents import Document, Section
from honed.data.json_lines import JsonLines, first_row
from honed.data.parsers import grids, headings, plain, records
from honed.data.parsers.dates import dates_in
from honed.data.parsers.draft import Draft
from honed.data.parsers.formats import IN_FILE
from honed.data.parsers.html import looks_like_html, write_fragment
from honed.data.parsers.reading import Reading
from honed.data.rows import as_text, text_in
from honed.data.tables import Columns, Line, MissingColumn, json_values, read_table

_WHOLE = (Section(0),)
# In a folder, a table with one of these is more often a price list than a list of articles.
_TEXT_IF_ALONE = ("description", "abstract", "summary", "article", "document", "message", "details")
_MARKDOWN = re.compile(r"^(#{1,6} |```)", re.MULTILINE)


def read(path: Path, alone: bool) -> Reading:
    names = headings.TEXT + (_TEXT_IF_ALONE if alone else ())
    spellings = [spelling for name in names for spelling in dict.fromkeys((name, headings.bare(name)))]
    columns = Columns(["text"], headings.ACCESS, {"text": spellings})
    if not alone and path.suffix.lower() in (".csv", ".tsv") and not _headed(sheets.delimited(path, columns.count_in)):
        return grids.read_delimited(path)
    if path.suffix.lower() == ".json" and _wraps_access(json_values(path), columns):
        raise InputError('It has an access list but no "text" field beside it. Put the list in each document.')
    if columns.count_in(list(first_row(path))):
        return _Export(path, JsonLines(path, columns)).reading()
    try:
        lines = read_table(path, columns)
    except InputError as error:
        if alone and isinstance(error, MissingColumn):
            mend = 'Name the one that holds the documents "text", or put the file in a folder to read it as one table.'
            raise InputError(f"{str(error).partition('. Rename one')[0]}. {mend}") from None
        if alone or not (isinstance(error, MissingColumn) or "must be a JSON object" in str(error)):
            raise
        return records.read(path)
    return _Export(path, lines).reading()


def _headed(sheet: sheets.Sheet) -> bool:
    """A cell that says "text" in the middle of some other table is not a heading."""
    width = max(2, sum(map(bool, sheet.header)))
    return bool(sheet.found) and all(sum(map(bool, row)) < width for row in sheet.above)


def _wraps_access(values: list[tuple[int, Any]], columns: Columns) -> bool:
    outer = list(values[0][1]) if len(values) == 1 and isinstance(values[0][1], dict) else []
    return bool(headings.among(headings.ACCESS, outer)) and not columns.count_in(outer)


class _Export:
    def __init__(self, path: Path, lines: Iterable[Line]) -> None:
        self._lines = lines
        columns = list({heading: None for line in self._flat() for heading in line.values})
        # Published scores and gold ids rest on BEIR's texts being exactly as they are.
        self._verbatim = path.name == "corpus.jsonl" or ("_id" in columns and path.suffix.lower() == ".jsonl")
        self._ids = sorted(headings.among(headings.ID, columns), key=lambda heading: heading != "_id")
        self._titles = headings.among(("title",) if self._verbatim else headings.TITLE, columns)
        self._urls = headings.among(headings.URL + headings.URL_TOO, columns)
        self._access = headings.among(headings.ACCESS, columns)
        self._dates = [
            column
            for column in headings.among(headings.DATE, columns)
            if any(len(as_text(line.values.get(column))) > 4 and _dated(line.values[column]) for line in self._flat())
        ]
        self._bodies = headings.among(headings.TEXT, columns)
        used = {"text", *self._ids[:1], *self._titles[:1], *self._urls, *self._dates, *self._access}
        self._others = [column for column in columns if column not in used]

    def _flat(self) -> Iterator[Line]:
        for line in self._lines:
            if isinstance(line.values.get("metadata"), dict):
                inner = {key.lower(): value for key, value in line.values["metadata"].items()}
                outer = {key: value for key, value in line.values.items() if key != "metadata"}
                line = replace(line, values=outer | {k: v for k, v in inner.items() if outer.get(k) in (None, "")})
            yield line

    def reading(self) -> Reading:
        dated = [dates_in([as_text(line.values.get(column)) for line in self._flat()]) for column in self._dates]
        notes = [note for _, note in dated[:1] if note]
        rows: list[int] = []
        left_out: dict[str, list[int]] = {}

        def each() -> Iterator[Document]:
            for index, line in enumerate(self._flat()):
                try:
                    yield self._document(line, next((days[index] for days, _ in dated if days[index]), ""))
                    rows.append(line.number)
                except InputError as error:
                    left_out.setdefault(str(error), []).append(line.number)

        documents = stored.spilled(each()) if isinstance(self._lines, JsonLines) else list(each())
        for problem, numbers in list(left_out.items())[:20]:
            more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
            notes.append(f"Row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}: {problem}")
        if len(left_out) > 20:
            notes.append(f"{sum(map(len, list(left_out.values())[20:])):,} more rows are left out for like reasons.")
        return Reading(_with_ids(documents), rows, notes)

    def _document(self, line: Line, date: str) -> Document:
        values = line.values
        given = [values[key] for key in self._access if isinstance(values.get(key), list) or as_text(values.get(key))]
        access = headings.access_in(_whole_numbers(value) for value in given) if given else ()
        doc_id = next((text_in(Line(None, 0, values), key) for key in self._ids if as_text(values.get(key))), "")
        title, url = _first(values, self._titles), _first(values, self._urls)
        others = {key: values[key] for key in self._others if key in values}
        body = _first(values, ["text"]) or _first(values, self._bodies)
        if self._verbatim:
            return Document(doc_id, title, body, url, date, "", access, headings.metadata_in(others), _WHOLE)
        others = {key: value for key, value in others.items() if key not in self._bodies or key == "answer"}
        draft = Draft(title, url, date, access, headings.metadata_in(others))
        _write(body, draft)
        for _, text in records.leaves(others):
            if len(text) > headings.MAX_VALUE_CHARACTERS and " " in text and text != body:
                _write(text, draft)
        if not draft.length and not draft.paragraph(title):
            raise InputError("there is no text. Fill it in or delete the row.")
        return draft.document(doc_id)


def _dated(value: Any) -> bool:
    return any(character.isdigit() for character in str(value))


def _whole_numbers(value: Any) -> Any:
    return as_text(value) if isinstance(value, float) else value


def _first(values: dict[str, Any], keys: list[str]) -> str:
    for key in keys:
        value = values.get(key)
        if isinstance(value, dict):
            # WordPress and Confluence wrap a text in an object, beside the name of its format.
            value = max((text for _, text in records.leaves(value)), key=len, default="")
        elif isinstance(value, list):
            value = "\n\n".join(text for _, text in records.leaves(value))
        if text := as_text(value):
            return text
    return ""


def _write(body: str, draft: Draft) -> None:
    body = body.replace("\r\n", "\n")
    if _MARKDOWN.search(body) and not body.startswith("<"):
        from honed.data.parsers import markdown

        markdown.write(body, draft)
    elif looks_like_html(body):
        write_fragment(body, draft)
    else:
        plain.write(body, draft)


def _with_ids(documents: Sequence[Document]) -> Sequence[Document]:
    """A row with no id is known by its URL or else its title, so that it keeps its id when its text is edited."""
    if all(document.id for document in documents):
        return documents
    distinct = {(document.url, document.title, digest([document.text, document.access])) for document in documents}
    urls, titles = Counter(each[0] for each in distinct), Counter(each[1] for each in distinct)

    def made_up(document: Document) -> str:
        if document.url and urls[document.url] == 1:
            return document.url
        if document.title and titles[document.title] == 1:
            return IN_FILE + digest(document.title)[:12]
        return IN_FILE + digest([document.title, document.text, document.access])[:12]

    return stored.mapped(lambda each: each if each.id else replace(each, id=made_up(each)), documents)

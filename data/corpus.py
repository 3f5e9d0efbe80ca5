"""A corpus: folders and files of documents, read as one. A second read parses only what has changed."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.data.access import combined
from honed.data.documents import Document
from honed.data.parsers import navigation
from honed.data.parsers.folders import File, Listing, listing
from honed.data.parsers.formats import reader_of, suffix
from honed.data.parsers.memory import Memory
from honed.data.parsers.reading import Reading
from honed.data.parsers.sharing import parse_all
from honed.data.parsers.shown import restrict_shown


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    documents: list[Document]
    """In order of id."""
    skipped: list[Skipped] = field(default_factory=list)
    """Files that were left out, in whole or in part."""
    ignored: dict[str, int] = field(default_factory=dict)
    """How many files there are of each suffix that is not a document's."""
    memory: dict[str, Any] = field(default_factory=dict, compare=False)
    """Plain JSON that lets the next read pass over unchanged files. It depends on the machine and the time."""


def corpus_file(path: Path) -> Path:
    """A BEIR folder stands for the corpus file in it."""
    return path / "corpus.jsonl" if (path / "corpus.jsonl").is_file() else path


def read_corpus(paths: Path | Sequence[Path], earlier: Corpus | None = None, *, photos: bool = False) -> Corpus:
    """The documents of one or more folders or files. `earlier` saves time.

    It changes only this: an image keeps the access list of a page that is gone.
    With `photos`, images that have no text are documents too, for an index that can find them by their looks.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, Path | str) else paths)]
    roots = [corpus_file(path) for path in given]
    memory = Memory(earlier.memory if earlier else {}, earlier.documents if earlier else [], time.time_ns())
    found = listing(roots, photos)
    readings = _readings(found.files, memory)
    for image, page in restrict_shown(readings, memory).items():
        readings[image] = Reading(
            failed=f"It is shown in {page}, whose access list is unclear. Mend that.", lasting=False
        )
    skipped = [Skipped(name, reason) for name, reason in found.refused]
    skipped += [each for path, root in zip(given, roots, strict=True) if path != root for each in _beside(root)]
    placed: dict[str, tuple[Document, File, int]] = {}
    for file, reading in readings.items():
        if reading.failed and file.alone and len(found.files) == 1:
            raise InputError(reading.failed if str(file.path) in reading.failed else f"{file.path}: {reading.failed}")
        if reading.lacked == "photos":
            found.ignored[suffix(file.path.name)] += 1
        reasons = [_without_path(reading.failed, file)] if reading.failed else list(reading.notes)
        whole = _place(file, reading, placed, reasons)
        if whole and reading.lasting:
            memory.keep(file, reading)
        skipped += [Skipped(file.name, reason[:1].upper() + reason[1:]) for reason in dict.fromkeys(reasons)]
    skipped.sort(key=lambda each: each.file)
    documents = [placed[doc_id][0] for doc_id in sorted(placed)]
    if not any(document.text for document in documents):
        raise InputError(_why_empty(roots, found, skipped))
    return Corpus(documents, skipped, dict(sorted(found.ignored.items())), memory.kept)


def _beside(corpus: Path) -> list[Skipped]:
    """In a BEIR folder, the other tables are queries and labels. Anything else is worth a word."""
    others = (each for each in sorted(corpus.parent.iterdir()) if not each.name.startswith((".", "LICENSE", "access.")))
    reason = f"A folder with a {corpus.name} stands for that file alone. To index both, rename that file."
    return [
        Skipped(each.name, reason) for each in others if each.suffix not in (".jsonl", ".tsv") and each.name != "qrels"
    ]


def _readings(files: list[File], memory: Memory) -> dict[File, Reading]:
    known = {file: reading for file in files if (reading := memory.recall(file))}
    fresh = parse_all([file for file in files if file not in known])
    repeated = navigation.repeated({file: reading.clutter for file, reading in (known | fresh).items()})
    # Other pages decide what is navigation, so a page that has not changed may need its text back.
    fresh |= parse_all([file for file, reading in known.items() if reading.dropped != repeated.get(file, [])])
    for file, reading in fresh.items():
        known[file] = file.labelled(navigation.without(reading, repeated.get(file, [])))
    return {file: known[file] for file in files}


def _place(file: File, reading: Reading, placed: dict[str, tuple[Document, File, int]], reasons: list[str]) -> bool:
    """Add the file's documents under the rules that cover it. False if any is left out."""
    before = len(placed)
    for index, document in enumerate(reading.documents):
        row = reading.rows[index] if reading.rows else 0
        if file.rules:
            try:
                document = replace(document, access=combined([*file.rules, document.access]))
            except InputError as error:
                reasons.append(f'"{document.id}": {error}' if len(reading.documents) > 1 else str(error))
                continue
        first, other, other_row = placed.setdefault(document.id, (document, file, row))
        if (first.title, first.text, first.access) != (document.title, document.text, document.access):
            raise InputError(
                f'{_where(file, row)}: the id "{document.id}" is already used by another document, in '
                f"{_where(other, other_row)}. Give each its own."
            )
    return len(placed) - before == len({document.id for document in reading.documents})


def _where(file: File, row: int) -> str:
    return f"{file.path}, row {row}" if row else str(file.path)


def _without_path(problem: str, file: File) -> str:
    rest = problem.removeprefix(str(file.path))
    return problem if rest == problem else f"It{rest}" if rest.startswith(" ") else rest.lstrip(",: ")


def _why_empty(roots: list[Path], found: Listing, skipped: list[Skipped]) -> str:
    lines = [f"{' with '.join(map(str, roots))} holds no text."]
    lines += [f"{each.file}: {each.reason}" for each in skipped[:10]]
    if len(skipped) > 10:
        lines.append(f"{len(skipped) - 10:,} more files were skipped.")
    if found.ignored:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in Counter(found.ignored).most_common(8))
        lines.append(f"Not documents: {kinds}.")
    if any(reader_of(f"a{each}") == "image" for each in found.ignored):
        lines.append("Images with no text are indexed only with an image encoder, and icons never are.")
    if not skipped:
        lines.append("A corpus is made of PDF, Office, HTML, XML, Markdown, text or code files, or table exports.")
    return "\n".join(lines)

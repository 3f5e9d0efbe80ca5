"""A corpus: folders and files of documents, read as one. A second read parses only what has changed."""

import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.core.validation import type_adapter
from honed.data import stored
from honed.data.access import combined
from honed.data.documents import Document
from honed.data.parsers import navigation
from honed.data.parsers.folders import File, Listing, listing
from honed.data.parsers.formats import reader_of, suffix
from honed.data.parsers.memory import Memory
from honed.data.parsers.reading import Reading
from honed.data.parsers.sharing import parse_all
from honed.data.parsers.shown import restrict_shown
from honed.data.scratch import Scratch

GROUP_FILES, GROUP_BYTES = 20_000, 128 * 2**20
"""How much of a large corpus is parsed, and then saved, at a time."""


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    documents: Sequence[Document]
    """In order of id."""
    skipped: list[Skipped] = field(default_factory=list)
    """Files that were left out, in whole or in part."""
    ignored: dict[str, int] = field(default_factory=dict)
    """How many files there are of each suffix that is not a document's."""
    memory: dict[str, Any] = field(default_factory=dict, compare=False)
    """Plain JSON that lets the next read pass over unchanged files. It depends on the machine and the time."""

    @cached_property
    def id(self) -> str:
        """A hash of the documents."""
        state = blake2b(digest_size=12)
        for document in self.documents:
            state.update(type_adapter(Document).dump_json(document))
        return state.hexdigest()


def corpus_file(path: Path) -> Path:
    """A BEIR folder stands for the corpus file in it."""
    return path / "corpus.jsonl" if (path / "corpus.jsonl").is_file() else path


def read_corpus(
    paths: Path | Sequence[Path],
    earlier: Corpus | None = None,
    *,
    photos: bool = False,
    room: Callable[[], Scratch] | None = None,
) -> Corpus:
    """The documents of one or more folders or files. `earlier` saves time.

    It changes only this: an image keeps the access list of a page that is gone.
    With `photos`, images that have no text are documents too, for an index that can find them by their looks.
    With `room`, the documents of a large corpus stay there and not in memory, and a read that was cut short goes on.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, Path | str) else paths)]
    roots = [corpus_file(path) for path in given]
    memory = Memory(earlier.memory if earlier else {}, earlier.documents if earlier else [], time.time_ns())
    found = listing(roots, photos)
    scratch = room() if room and sum(file.stamp.size for file in found.files) >= stored.LARGE else None
    readings = _readings(found.files, memory, scratch)
    for image, page in restrict_shown(readings, memory).items():
        readings[image] = Reading(
            failed=f"It is shown in {page}, whose access list is unclear. Mend that.", lasting=False
        )
    skipped = [Skipped(name, reason) for name, reason in found.refused]
    skipped += [each for path, root in zip(given, roots, strict=True) if path != root for each in _beside(root)]
    placed = _Placed(readings)
    for file, reading in readings.items():
        if reading.failed and file.alone and len(found.files) == 1:
            raise InputError(reading.failed if str(file.path) in reading.failed else f"{file.path}: {reading.failed}")
        if reading.lacked == "photos":
            found.ignored[suffix(file.path.name)] += 1
        reasons = [_without_path(reading.failed, file)] if reading.failed else list(reading.notes)
        count = placed.add(file, reasons)
        if count is not None and reading.lasting:
            memory.keep(file, reading, count)
        skipped += [Skipped(file.name, reason[:1].upper() + reason[1:]) for reason in dict.fromkeys(reasons)]
    skipped.sort(key=lambda each: each.file)
    documents = placed.in_order() if scratch else list(placed.in_order())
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


def _readings(files: list[File], memory: Memory, scratch: Scratch | None) -> dict[File, Reading]:
    known = {file: reading for file in files if (reading := memory.recall(file))}
    fresh = _parsed([file for file in files if file not in known], memory, scratch)
    repeated = navigation.repeated({file: reading.clutter for file, reading in (known | fresh).items()})
    # Other pages decide what is navigation, so a page that has not changed may need its text back.
    stale = [file for file, reading in known.items() if reading.dropped != repeated.get(file, [])]
    for file, reading in (fresh | _parsed(stale, memory, scratch)).items():
        known[file] = cut = navigation.without(reading, repeated.get(file, []))
        if scratch and cut is not reading:
            known[file] = replace(cut, documents=stored.stored(stored.store(cut.documents, scratch), scratch))
    return {file: known[file] for file in files}


def _parsed(files: list[File], memory: Memory, scratch: Scratch | None) -> dict[File, Reading]:
    if not scratch:
        return {file: file.labelled(reading) for file, reading in parse_all(files).items()}
    done = {file: reading for file in files if (reading := memory.resume(file, scratch))}
    for group in _groups([file for file in files if file not in done]):
        done |= {file: memory.save(file, reading, scratch) for file, reading in parse_all(group).items()}
        scratch.commit()
    return done


def _groups(files: list[File]) -> Iterator[list[File]]:
    group, size = list[File](), 0
    for file in files:
        group.append(file)
        size += file.stamp.size
        if len(group) == GROUP_FILES or size >= GROUP_BYTES or file is files[-1]:
            yield group
            group, size = [], 0


class _Placed:
    """The documents under the rules that cover them, each id once. Only where each is to be found is held."""

    def __init__(self, readings: dict[File, Reading]) -> None:
        self._readings, self._numbers = readings, dict[str, int]()
        self._files, self._indexes = list[File](), array("i")

    def add(self, file: File, reasons: list[str]) -> int | None:
        """How many of the file's documents are added, or None if any is left out."""
        before, whole, documents = len(self._files), True, self._readings[file].documents
        for index, read in enumerate(documents):
            try:
                document = _ruled(read, file)
            except InputError as error:
                reasons.append(f'"{read.id}": {error}' if len(documents) > 1 else str(error))
                whole = False
                continue
            if (number := self._numbers.setdefault(document.id, len(self._files))) == len(self._files):
                self._files.append(file)
                self._indexes.append(index)
                continue
            first, whole = self._at(number), whole and number >= before
            if (first.title, first.text, first.access) != (document.title, document.text, document.access):
                raise InputError(
                    f'{self._where(file, index)}: the id "{document.id}" is already used by another document, in '
                    f"{self._where(self._files[number], self._indexes[number])}. Give each its own."
                )
        return len(self._files) - before if whole else None

    def in_order(self) -> stored.Lazy:
        """Of id. No more can be added."""
        order = array("i", map(self._numbers.pop, sorted(self._numbers)))
        self._numbers.clear()
        return stored.Lazy(order, lru_cache(maxsize=8)(self._at))

    def _at(self, number: int) -> Document:
        file = self._files[number]
        return _ruled(self._readings[file].documents[self._indexes[number]], file)

    def _where(self, file: File, index: int) -> str:
        rows = self._readings[file].rows
        return f"{file.path}, row {rows[index]}" if rows else str(file.path)


def _ruled(document: Document, file: File) -> Document:
    return replace(document, access=combined([*file.rules, document.access])) if file.rules else document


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

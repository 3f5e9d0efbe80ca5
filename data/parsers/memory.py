"""Telling that a file is as it was, and getting its documents back without parsing it."""

import json
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from honed.core.files import checksum, digest
from honed.data import stored
from honed.data.documents import Document
from honed.data.parsers import ocr
from honed.data.parsers.folders import File
from honed.data.parsers.formats import reader_of
from honed.data.parsers.reading import Reading
from honed.data.scratch import Scratch

VERSION = 4
"""Raise it with any change to what a reader returns."""

# File systems round times, FAT to two seconds. A file this new could change again and keep its times.
_SETTLED_NS = 2_500_000_000
_BLOCK = 1024
_KEPT = ("notes", "failed", "lacked", "clutter", "dropped")


class Memory:
    def __init__(self, earlier: dict[str, Any], documents: Sequence[Document], now_ns: int) -> None:
        self._files: dict[str, Any] = earlier.get("files", {})
        self._earlier = self._files if earlier.get("version") == VERSION else {}
        self._documents, self._numbers = documents, defaultdict[tuple[str, ...], "array[int]"](lambda: array("i"))
        for number, document in enumerate(documents):
            self._numbers[(document.source, *document.metadata.get("corpus", ()))].append(number)
        self._now_ns = now_ns
        self._checksums: dict[File, str] = {}
        self.kept: dict[str, Any] = {"version": VERSION, "files": {}}

    def recall(self, file: File) -> Reading | None:
        """What the file gave last time, if it has not changed. Call it before parsing, so that no edit is missed."""
        entry = self._earlier.get(file.key, {})
        try:
            same_stamp = entry.get("stamp") == list(file.stamp)
            self._checksums[file] = entry["checksum"] if same_stamp else checksum(file.path)
        except OSError:
            return None
        documents = stored.Lazy(self._numbers.get((file.source, file.corpus), ()), self._documents.__getitem__)
        if not entry or entry["checksum"] != self._checksums[file] or entry["documents"] != len(documents):
            return None
        if _outdated(file, entry["reading"].get("lacked"), documents):
            return None
        if (own := entry.get("own")) is not None:
            documents = stored.mapped(lambda each: replace(each, access=tuple(own.get(each.id, ()))), documents)
        return Reading(documents, **entry["reading"])

    def save(self, file: File, reading: Reading, scratch: Scratch) -> Reading:
        """A fresh reading, with its documents labelled and moved to disk."""
        parts = (reading.documents[start : start + _BLOCK] for start in range(0, len(reading.documents), _BLOCK))
        labelled = (each for part in parts for each in file.labelled(replace(reading, documents=part)).documents)
        numbers = stored.store(labelled, scratch)
        if reading.lasting and file in self._checksums:
            fields = vars(reading) | {"documents": [numbers.start, numbers.stop]}
            scratch.note(self._name(file), json.dumps(fields).encode(), commit=False)
        return replace(reading, documents=stored.stored(numbers, scratch))

    def resume(self, file: File, scratch: Scratch) -> Reading | None:
        """What an interrupted read saved of the same bytes."""
        for fields in map(json.loads, scratch.notes(self._name(file)) if file in self._checksums else ()):
            if fields["lacked"] != "ocr" or not ocr.installed():
                return Reading(**fields | {"documents": stored.stored(range(*fields["documents"]), scratch)})
        return None

    def _name(self, file: File) -> str:
        return digest([VERSION, file.key, file.photos, self._checksums[file]])

    def taken(self, image: File) -> set[tuple[str, ...]]:
        """The access lists that it last had from pages."""
        return set(map(tuple, self._files.get(image.key, {}).get("taken", ())))

    def keep(self, file: File, reading: Reading, documents: int) -> None:
        if file not in self._checksums:
            return
        settled = max(file.stamp.modified_ns, file.stamp.changed_ns) < self._now_ns - _SETTLED_NS
        entry: dict[str, Any] = {
            "stamp": list(file.stamp) if settled else None,
            "checksum": self._checksums[file],
            "documents": documents,
            "reading": {name: value for name in _KEPT if (value := getattr(reading, name))},
        }
        if file.rules:
            # The stored documents have the rules mixed into their lists, and the rules may change.
            entry["own"] = {document.id: list(document.access) for document in reading.documents if document.access}
        if file.taken:
            entry["taken"] = list(map(list, file.taken))
        self.kept["files"][file.key] = entry


def _outdated(file: File, lacked: str | None, documents: Sequence[Document]) -> bool:
    """OCR has been installed since, or photos are now wanted, or no longer are."""
    if lacked:
        return ocr.installed() if lacked == "ocr" else file.photos
    if file.photos or reader_of(file.path.name) != "image":
        return False
    return any(each.pictures and all(picture.wordless for picture in each.pictures) for each in documents)

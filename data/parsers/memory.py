"""Telling that a file is as it was, and getting its documents back without parsing it."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from honed.core.files import checksum
from honed.data.documents import Document
from honed.data.parsers import ocr
from honed.data.parsers.folders import File
from honed.data.parsers.formats import reader_of
from honed.data.parsers.reading import Reading

VERSION = 3
"""Raise it with any change to what a reader returns."""

# File systems round times, FAT to two seconds. A file this new could change again and keep its times.
_SETTLED_NS = 2_500_000_000
_KEPT = ("notes", "failed", "lacked", "clutter", "dropped")


class Memory:
    def __init__(self, earlier: dict[str, Any], documents: list[Document], now_ns: int) -> None:
        self._files: dict[str, Any] = earlier.get("files", {})
        self._earlier = self._files if earlier.get("version") == VERSION else {}
        self._documents: dict[tuple[str, ...], list[Document]] = defaultdict(list)
        for document in documents:
            self._documents[(document.source, *document.metadata.get("corpus", ()))].append(document)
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
        documents = self._documents.get((file.source, file.corpus), [])
        if not entry or entry["checksum"] != self._checksums[file] or entry["documents"] != len(documents):
            return None
        if _outdated(file, entry["reading"].get("lacked"), documents):
            return None
        if "own" in entry:
            documents = [replace(each, access=tuple(entry["own"].get(each.id, ()))) for each in documents]
        return Reading(documents, **entry["reading"])

    def taken(self, image: File) -> set[tuple[str, ...]]:
        """The access lists that it last had from pages."""
        return set(map(tuple, self._files.get(image.key, {}).get("taken", ())))

    def keep(self, file: File, reading: Reading) -> None:
        if file not in self._checksums:
            return
        settled = max(file.stamp.modified_ns, file.stamp.changed_ns) < self._now_ns - _SETTLED_NS
        entry: dict[str, Any] = {
            "stamp": list(file.stamp) if settled else None,
            "checksum": self._checksums[file],
            "documents": len({document.id for document in reading.documents}),
            "reading": {name: value for name in _KEPT if (value := getattr(reading, name))},
        }
        if file.rules:
            # The stored documents have the rules mixed into their lists, and the rules may change.
            entry["own"] = {document.id: list(document.access) for document in reading.documents if document.access}
        if file.taken:
            entry["taken"] = list(map(list, file.taken))
        self.kept["files"][file.key] = entry


def _outdated(file: File, lacked: str | None, documents: list[Document]) -> bool:
    """OCR has been installed since, or photos are now wanted, or no longer are."""
    if lacked:
        return ocr.installed() if lacked == "ocr" else file.photos
    photo = any(each.pictures and all(picture.wordless for picture in each.pictures) for each in documents)
    return photo and not file.photos and reader_of(file.path.name) == "image"

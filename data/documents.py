"""A document of a corpus, whatever kind of file it came from."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field

from honed.core.validation import type_adapter


@dataclass(frozen=True)
class Section:
    """A stretch of a document's text, which runs to the start of the next."""

    start: int
    page: int | None = None
    """The page or slide, from 1."""
    heading: str = ""
    """The headings above it, the outermost first, joined by " > "."""


@dataclass(frozen=True)
class Picture:
    """A scanned page, an image file, or a picture in a document."""

    start: int
    end: int
    """With `start`, the stretch of the document's text that was read from it, or that names it."""
    key: str
    """A hash of its pixels."""
    wordless: bool = False
    """It has too few words to be found by them."""
    pixels: Annotated[Any, Field(exclude=True)] = field(default=b"", compare=False, repr=False)
    """A JPEG, as bytes or a view of an index's file. They are no part of the document's JSON."""


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str
    """Blocks are parted by blank lines. Headings, lists and tables are written as in Markdown."""
    url: str = ""
    date: str = ""
    """As 2026-12-31."""
    source: str = ""
    """The file that it was read from."""
    access: tuple[str, ...] = ()
    """Who may see it: roles, `user:NAME` and `tenant:NAME`. With none, everyone."""
    metadata: dict[str, list[str]] = field(default_factory=dict)
    sections: tuple[Section, ...] = ()
    code: bool = False
    """It is source code, whose units are lines and not sentences."""
    pictures: tuple[Picture, ...] = ()

    def with_pixels(self, pixels: Iterable[Any]) -> "Document":
        pairs = zip(self.pictures, pixels, strict=True)
        return replace(self, pictures=tuple(replace(each, pixels=data) for each, data in pairs))


def to_json(document: Document) -> dict[str, Any]:
    """With its pixels, for another process."""
    pixels = [base64.b64encode(each.pixels).decode() for each in document.pictures]
    return type_adapter(Document).dump_python(document) | ({"pixels": pixels} if pixels else {})


def from_json(data: dict[str, Any]) -> Document:
    document = type_adapter(Document).validate_python(data)
    return document.with_pixels(map(base64.b64decode, data["pixels"])) if document.pictures else document

"""A document of a corpus, whatever kind of file it came from."""

from dataclasses import dataclass, field
from typing import Any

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


def to_json(document: Document) -> dict[str, Any]:
    return type_adapter(Document).dump_python(document)


def from_json(data: dict[str, Any]) -> Document:
    return type_adapter(Document).validate_python(data)

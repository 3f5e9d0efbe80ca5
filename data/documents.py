"""A corpus: a folder of text and Markdown files, or a BEIR `corpus.jsonl`."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from honed.core.errors import InputError
from honed.core.progress import log
from honed.data.rows import as_text, text_in
from honed.data.tables import Columns, read_table
from honed.data.text import read_text

SUFFIXES = (".md", ".markdown", ".txt")

_FRONT_MATTER = re.compile(r"\A---\n((?>(?:[\w-]+:|[ \t-]).*\n|\n)+?)---\n")
_HEADING = re.compile(r"\A\s*# +(.+)")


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


def corpus_file(path: Path) -> Path:
    """A BEIR folder stands for the corpus file in it."""
    return path / "corpus.jsonl" if (path / "corpus.jsonl").is_file() else path


def read_corpus(path: Path) -> list[Document]:
    """The documents, in order of id."""
    path = corpus_file(path)
    if path.is_dir():
        documents = _folder(path)
    else:
        documents = [_file(path, path.name)] if path.suffix.lower() in SUFFIXES else _table(path)
    if not any(document.text for document in documents):
        raise InputError(f"{path} holds no text. A corpus is a folder of .md or .txt files, or a corpus.jsonl.")
    return sorted(documents, key=lambda document: document.id)


def _folder(folder: Path) -> list[Document]:
    documents = []
    skipped: Counter[str] = Counter()
    for path in folder.rglob("*"):
        relative = path.relative_to(folder)
        if not path.is_file() or any(part.startswith((".", "~$")) for part in relative.parts):
            continue
        if path.suffix.lower() in SUFFIXES:
            documents.append(_file(path, as_text(relative.as_posix())))
        else:
            skipped[path.suffix.lower() or "without an extension"] += 1
    if skipped and documents:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in skipped.most_common())
        log.warning("Only text and Markdown files in %s are read. Left out: %s.", folder, kinds)
    return documents


def _file(path: Path, doc_id: str) -> Document:
    text, front = read_text(path), {}
    if match := _FRONT_MATTER.match(text):
        front = {k: v.strip(" \"'") for k, v in re.findall(r"^(title|url):(.*)$", match[1], re.MULTILINE)}
        text = text[match.end() :]
    heading = _HEADING.match(text)
    title = front.get("title") or (heading[1].strip() if heading else re.sub(r"[-_]+", " ", path.stem))
    return Document(doc_id, as_text(title), as_text(text), front.get("url", ""))


def _table(path: Path) -> list[Document]:
    documents: dict[str, Document] = {}
    for line in read_table(path, Columns(["_id", "text"], ["title", "url"], {"_id": ["id", "doc_id"]})):
        doc_id = text_in(line, "_id")
        document = Document(doc_id, *(as_text(line.values.get(name)) for name in ("title", "text", "url")))
        if documents.setdefault(doc_id, document) != document:
            raise line.error(f'the id "{doc_id}" is already used by another document. Give each its own.')
    return list(documents.values())

"""Putting a document's text together, in the one form that every reader gives."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from honed.core.errors import InputError
from honed.data.documents import Document, Picture, Section
from honed.data.parsers.reading import Reading

MAX_CELLS = 5_000_000
"""In one table of a document, or one workbook that is a document."""

BULLET = re.compile(r"(?:[-*+–]\s+|[•◦▪▫■□●○‣∙·➢➤►✓\uf000-\uf0ff]\s*)(?=\S)")
NUMBERED = re.compile(r"(?:\d{1,3}[.)]|\(?[a-z]\)|\(\d{1,2}\))\s+(?=\S)")

# Control characters, soft hyphens, zero-width spaces and halves of surrogate pairs; then ligatures.
_UNSEEN = re.compile("[\0-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe\ud800-\udfff\ufb00-\ufb06]")


def clean(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    text = _UNSEEN.sub(lambda odd: unicodedata.normalize("NFKC", odd[0]) if odd[0].isalpha() else "", text)
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def squeezed(text: str) -> str:
    return " ".join(clean(text).split())


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"It has more than the limit of {MAX_CELLS:,} cells. Split it.")


def unwrapped(lines: Sequence[str]) -> str:
    """Lines that an editor wrapped, as one. A short line, or a sentence that starts a line, was broken on purpose."""
    lines = [line for line in map(squeezed, lines) if line]
    width = max(map(len, lines), default=0)
    parts = lines[:1]
    for above, line in itertools.pairwise(lines):
        full = len(above) >= 50 and len(above) + len(line.partition(" ")[0]) >= width - 8
        labelled = re.match(r"[*_]*\w[\w ]{0,20}[*_]*:[*_]* ", line)
        runs_on = (line[0].islower() and len(above) >= 30 and not labelled) or above.endswith(",")
        parts += [" " if runs_on or (full and width <= 125 and not labelled) else "\n", line]
    return "".join(parts)


class Outline:
    """The headings that are open at a point of a text."""

    def __init__(self) -> None:
        self._open: list[tuple[int, str]] = []

    def enter(self, level: int, heading: str) -> None:
        self._open = [*(each for each in self._open if each[0] < level), (level, heading)]

    def __str__(self) -> str:
        return " > ".join(heading for _, heading in self._open)


@dataclass
class Draft:
    title: str = ""
    url: str = ""
    date: str = ""
    access: tuple[str, ...] = ()
    metadata: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    page: int | None = None
    """The page that the next block is on."""
    length: int = 0
    lacked: str = ""

    def __post_init__(self) -> None:
        self._parts: list[str] = []
        self._sections: list[Section] = []
        self._pictures: list[Picture] = []
        self._outline = Outline()
        self._opening = ""
        self._in_list = False

    def heading(self, text: str, level: int = 1) -> str:
        if not (text := squeezed(text)):
            return ""
        if len(text) > 300:
            return self.paragraph(text)
        if not self._opening and (not self._parts or (level == 1 and self.length < 300)):
            self._opening = text
        self._outline.enter(level, text)
        return self._add(f"{'#' * min(level, 6)} {text}", opens=True)

    def close_headings(self) -> None:
        self._outline = Outline()

    def paragraph(self, text: str) -> str:
        """Line breaks in it are the author's, and are kept."""
        return self._add("\n".join(filter(None, map(squeezed, text.splitlines()))))

    def item(self, text: str, marker: str = "-") -> str:
        return self._add(f"{marker} {text}", item=True) if (text := squeezed(text)) else ""

    def code(self, text: str) -> str:
        """Fenced, so that a comment in it is not taken for a heading."""
        text = clean(text).strip("\n").rstrip()
        return self._add(f"```\n{text}\n```") if text else ""

    def table(self, rows: Iterable[Sequence[str]]) -> str:
        cells = [row for row in ([squeezed(cell) for cell in row] for row in rows) if any(row)]
        used = sorted({column for row in cells for column, cell in enumerate(row) if cell})
        check_cells(len(cells) * len(used))
        if len(used) == 1:
            return self.paragraph("\n".join(row[used[0]] for row in cells))
        grid = ([row[column].replace("|", "\\|") if column < len(row) else "" for column in used] for row in cells)
        return self._add("\n".join(f"| {' | '.join(row)} |" for row in grid))

    def picture(self, pixels: bytes, start: int, *, wordless: bool = False) -> None:
        """It stands behind what was written since the draft had this length."""
        key = hashlib.blake2b(pixels, digest_size=12).hexdigest()
        self._pictures.append(Picture(start, self.length, key, wordless, pixels))

    def _add(self, block: str, opens: bool = False, item: bool = False) -> str:
        if not block:
            return ""
        opens = opens or not self._sections or self._sections[-1].page != self.page
        gap = "" if not self._parts else "\n" if item and self._in_list and not opens else "\n\n"
        if opens:
            self._sections.append(Section(self.length + len(gap), self.page, str(self._outline)))
        self._parts += (gap, block)
        self.length += len(gap) + len(block)
        self._in_list = item
        return block

    def document(self, doc_id: str = "") -> Document:
        title, sections = squeezed(self.title) or self._opening, tuple(self._sections) or (Section(0),)
        text, pictures = "".join(self._parts), tuple(self._pictures)
        return Document(
            doc_id, title, text, self.url, self.date, "", self.access, self.metadata, sections, pictures=pictures
        )

    def reading(self) -> Reading:
        return Reading([self.document()], notes=self.notes, lacked=self.lacked)

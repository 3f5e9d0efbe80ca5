"""What OCR reads, in the form that a PDF's own text has, so that both are laid out by the same code."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from honed.data import images
from honed.data.parsers import ocr, pages
from honed.data.parsers.draft import Draft
from honed.data.parsers.pages import Page
from honed.data.parsers.pdf_page import Box, joined

MAX_PAGES = 2000
TOO_MANY = f"That is more than the limit of {MAX_PAGES:,} pages for OCR. Split the file."
READ_PIXELS = 9_000_000
"""An A4 page at 300 dots an inch."""

_FEWEST_WORDS = 3
_WORD = re.compile(r"[\u3040-\u9fff]|\w{2,}")
_SIZE = 0.85
"""A font's size, as a share of the height of the box that OCR puts around its line."""
_ALIKE = 1.35
"""Such a box is up to this much higher or lower than others in the same font."""


@dataclass(frozen=True)
class Scan:
    lines: list[ocr.Line]
    scale: float
    """Pixels to a point."""
    pixels: bytes

    @property
    def length(self) -> int:
        return sum(len(line.text) for line in self.lines)

    @property
    def wordless(self) -> bool:
        """A logo or a photo may have a word or two, which say little."""
        return sum(len(_WORD.findall(line.text)) for line in self.lines) < _FEWEST_WORDS

    @property
    def size(self) -> float:
        """Of most of its text, in points."""
        return _SIZE * statistics.median(line.height for line in self.lines for _ in line.text) / self.scale


def read(image: Image.Image, scale: float | None = None) -> Scan:
    """With no `scale`, the text is taken to be ten points."""
    lines, level = ocr.read(image)
    scan = Scan(lines, scale or 1, b"")
    # A slanted word on a label is no reason to turn a photo.
    pixels = images.kept(image if scan.wordless else level)
    return Scan(lines, scale or (scan.size / 10 if lines else 1), pixels)


def write(drawn: Sequence[Page], scans: Mapping[int, Scan], draft: Draft) -> None:
    """The pages, with each scan in the place of the one that has its number, from 0."""
    own = [box.size for page in drawn for boxes in page[:1] for box in boxes for _ in box.words] if scans else []
    usual = statistics.median(own or [scan.size for scan in scans.values() if scan.lines] or [10])
    laid = [page_of(scans[number], usual) if number in scans else page for number, page in enumerate(drawn)]
    pages.write(laid, {number: scan.pixels for number, scan in scans.items()}, draft)


def page_of(scan: Scan, usual: float = 10) -> Page:
    """Layout goes by equal sizes and margins, which OCR gives only roughly, so those that are near are made equal."""
    if not scan.lines:
        return []
    # As if the page had been printed with the document's usual size, so that a larger scan is not all headings.
    near = 1 / 1.15 < scan.size / usual < 1.15
    scale, body = (scan.scale, scan.size) if near else (scan.scale * scan.size / usual, usual)
    directions: Page = [[], []]
    margins = _margins([line.left / scale for line in scan.lines], 0.4 * body)
    for line in scan.lines:
        share = _SIZE * line.height / scale / body
        plain = 1 / _ALIKE**2 < share < (_ALIKE**2 if _in_capitals(line.text) else _ALIKE)
        size = usual * (1 if plain else max(round(2 * share), 1) / 2)
        # Each box has a border around its letters, which would close a narrow gutter.
        left, right = margins[line.left / scale] + 0.3 * size, line.right / scale - 0.4 * size
        directions[line.turned].append(_run(line.text, left, max(right, left + 1), line.middle / scale, size))
    return [boxes for boxes in directions if boxes]


def _margins(lefts: list[float], near: float) -> dict[float, float]:
    """For each left edge, the commonest one that it is near."""
    found, left_over = dict[float, float](), np.array(lefts)
    while len(left_over):
        close = np.abs(left_over[:, None] - left_over) <= near
        group = close[close.sum(axis=1).argmax()]
        found |= dict.fromkeys(left_over[group].tolist(), float(np.median(left_over[group])))
        left_over = left_over[~group]
    return found


def _run(text: str, left: float, right: float, middle: float, size: float) -> Box:
    """Each word is given its share of the line's width."""
    step, baseline = (right - left) / len(text), middle + 0.3 * size
    words = re.finditer(r"\S+", text)
    bold = _in_capitals(text)
    return joined([Box(w[0], left + step * w.start(), left + step * w.end(), baseline, size, bold) for w in words])


def _in_capitals(text: str) -> bool:
    """OCR cannot tell bold type, so capitals stand for it in finding headings."""
    return text.isupper() and sum(map(str.isalpha, text)) > max(5, 0.7 * len(text))

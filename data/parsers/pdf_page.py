"""What is drawn on one page of a PDF: words and ruled lines, with y growing downwards."""

import ctypes
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pypdfium2.raw as pdfium

MAX_RULES = 3000
"""A page with more is a drawing."""

# PDFium writes U+0002 for a hyphen that ends a line, and no line break after it.
_WORD = re.compile(r"[^\s\x02]+\x02?|\x02")
_BOLD = re.compile(rb"(?i)bold|black|heavy|demi|-medi\b|-mediital|cmbx|sfbx")


@dataclass(slots=True)
class Box:
    """A word, a run of words on one line, or a whole table."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool = False
    rows: list[list[str]] = field(default_factory=list)
    words: list["Box"] = field(default_factory=list)


Rule = tuple[float, float, float, float]
"""Left, top, right and bottom."""


def words_on(page: Any) -> tuple[list[list[Box]], int]:
    """The words in each direction of writing, turned upright, the commonest first; and the quarter turns of that."""
    text_page = page.get_textpage()
    handle = text_page.raw
    codes = [pdfium.FPDFText_GetUnicode(handle, index) for index in range(text_page.count_chars())]
    characters = "".join(chr(code) if 0 < code < 0x110000 else "\x01" for code in codes)
    matrix, first, last = pdfium.FS_MATRIX(), pdfium.FS_RECTF(), pdfium.FS_RECTF()
    x, y, font = ctypes.c_double(), ctypes.c_double(), ctypes.create_string_buffer(128)
    turned: dict[int, list[Box]] = {}
    for word in _WORD.finditer(characters):
        start, end = word.span()
        # A word may open with a raised footnote mark or a large initial.
        middle = (start + end - 1) // 2
        pdfium.FPDFText_GetMatrix(handle, middle, matrix)
        pdfium.FPDFText_GetCharOrigin(handle, middle, x, y)
        pdfium.FPDFText_GetFontInfo(handle, middle, font, len(font), None)
        pdfium.FPDFText_GetLooseCharBox(handle, start, first)
        pdfium.FPDFText_GetLooseCharBox(handle, end - 1, last)
        turns = round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4
        size = abs(pdfium.FPDFText_GetFontSize(handle, middle)) * math.hypot(matrix.c, matrix.d)
        edges = [
            _upright(*corner, turns)[0] for r in (first, last) for corner in ((r.left, r.top), (r.right, r.bottom))
        ]
        text = (
            word[0].encode("utf-16", "surrogatepass").decode("utf-16", "ignore") if max(word[0]) > "\ud7ff" else word[0]
        )
        baseline = _upright(x.value, y.value, turns)[1]
        box = Box(text, min(edges), max(edges), baseline, max(size, 1), bool(_BOLD.search(font.value)))
        turned.setdefault(turns, []).append(box)
    text_page.close()
    order = sorted(turned, key=lambda turns: -len(turned[turns]))
    return [turned[turns] for turns in order], order[0] if order else 0


def _upright(x: float, y: float, turns: int) -> tuple[float, float]:
    return ((x, -y), (y, x), (-x, y), (-y, -x))[turns]


def rules_on(page: Any, turns: int) -> list[Rule]:
    """The level and upright strokes, and the thin rectangles that some programs draw in their place."""
    rules: list[Rule] = []
    matrix, x, y = pdfium.FS_MATRIX(), ctypes.c_float(), ctypes.c_float()
    filled, stroked = ctypes.c_int(), ctypes.c_int()
    for number in range(pdfium.FPDFPage_CountObjects(page.raw)):
        path = pdfium.FPDFPage_GetObject(page.raw, number)
        if pdfium.FPDFPageObj_GetType(path) != pdfium.FPDF_PAGEOBJ_PATH:
            continue
        pdfium.FPDFPageObj_GetMatrix(path, matrix)
        pdfium.FPDFPath_GetDrawMode(path, filled, stroked)
        points, sides = [], []
        for index in range(min(pdfium.FPDFPath_CountSegments(path), MAX_RULES)):
            segment = pdfium.FPDFPath_GetPathSegment(path, index)
            pdfium.FPDFPathSegment_GetPoint(segment, x, y)
            across, up = x.value * matrix.a + y.value * matrix.c, x.value * matrix.b + y.value * matrix.d
            points.append(_upright(across + matrix.e, up + matrix.f, turns))
            if index and pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_LINETO:
                sides.append(_around(points[-2:]))
        for rule in sides if stroked.value or not points else [_around(points)]:
            thickness, length = sorted((rule[2] - rule[0], rule[3] - rule[1]))
            if thickness < 2.5 and length > 4:
                rules.append(rule)
        if len(rules) > MAX_RULES:
            return []
    return rules


def _around(points: list[tuple[float, float]]) -> Rule:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def has_picture(page: Any) -> bool:
    """Whether an image covers much of the page, or drawn shapes stand in for its letters."""
    width, height = page.get_size()
    for number, drawn in enumerate(page.get_objects()):
        left, bottom, right, top = drawn.get_bounds() if drawn.type == pdfium.FPDF_PAGEOBJ_IMAGE else (0, 0, 0, 0)
        if number > 200 or (right - left) * (top - bottom) > width * height / 2:
            return True
    return False


def joined(boxes: list[Box]) -> Box:
    """Boxes of one line, as one."""
    words = [word for box in boxes for word in box.words or [box]]
    sizes: Counter[float] = Counter()
    for word in words:
        sizes[word.size] += len(word.text)
    size = max(sizes, key=sizes.__getitem__)
    baseline = next(word.baseline for word in words if word.size == size)
    left, right = min(word.left for word in words), max(word.right for word in words)
    bold = all(word.bold for word in words if len(word.text) > 1 or len(words) == 1) and any(w.bold for w in words)
    return Box(" ".join(word.text for word in words), left, right, baseline, size, bold, words=words)


def lines_of(boxes: list[Box]) -> list[list[Box]]:
    """The boxes by line from the top, each line from the left. A table is a line of its own."""
    lines: list[list[Box]] = []
    anchor = None
    for box in sorted(boxes, key=lambda box: box.baseline):
        if anchor and not (box.rows or anchor.rows) and box.baseline - anchor.baseline < 0.5 * _height(box, anchor):
            lines[-1].append(box)
            anchor = box if box.size > anchor.size else anchor
        else:
            lines.append([anchor := box])
    return [sorted(line, key=lambda box: box.left) for line in lines]


def _height(one: Box, other: Box) -> float:
    return min(max(one.size, other.size), 1.5 * min(one.size, other.size))


def runs_of(words: list[Box]) -> list[Box]:
    """Words that were drawn one after another, with no more than a space between them."""
    runs: list[list[Box]] = []
    for word in words:
        last = runs[-1][-1] if runs else None
        level = last is not None and abs(word.baseline - last.baseline) < 0.5 * _height(word, last)
        if last and level and -word.size < _gap(last, word) < 0.8 * word.size:
            runs[-1].append(word)
        else:
            runs.append([word])
    return [joined(run) for run in runs]


def _gap(one: Box, other: Box) -> float:
    """Text in Arabic or Hebrew runs to the left."""
    return max(other.left - one.right, one.left - other.right)

"""Reading order: running headers and footers taken out, and columns one after the other."""

import itertools
import re
from collections import Counter

from honed.data.parsers.pdf_page import Box, lines_of

_PAGE_NUMBER = re.compile(r"(?i)[-– ]*(page )?(\d{1,4}|[ivx]{1,5})( ?(of|/) ?\d+|-\d+)?[-– ]*")
_EDGE_LINES = 3
_MAX_SPLITS = 8


def without_margins(pages: list[list[Box]]) -> list[list[Box]]:
    """Lines at the top or bottom, set off from the text, that other pages have in the same place."""
    edges = [_edge_lines(lines_of(boxes)) for boxes in pages]
    counts = Counter(
        key for page, lines in enumerate(edges) for key in {k for line in lines for k in _keys(line, page)}
    )
    # Odd and even pages may differ, and so may chapters.
    needed = 2 if len(pages) <= 4 else 3
    kept = []
    for page, (boxes, lines) in enumerate(zip(pages, edges, strict=True)):
        running = {id(box) for line in lines if any(counts[key] >= needed for key in _keys(line, page)) for box in line}
        kept.append([box for box in boxes if id(box) not in running] or boxes)
    return kept


def _edge_lines(lines: list[list[Box]]) -> list[list[Box]]:
    found = []
    sizes = sorted(box.size for line in lines for box in line)
    for inward in (lines, lines[::-1]):
        set_off = 0
        for count, (line, inner) in enumerate(itertools.pairwise(inward[: _EDGE_LINES + 1]), start=1):
            if line[0].rows or line[0].size > 1.25 * sizes[len(sizes) // 2]:
                break
            if abs(inner[0].baseline - line[0].baseline) > 1.9 * line[0].size:
                set_off = count
        found += inward[:set_off]
    return found


def _keys(line: list[Box], page: int) -> list[tuple[object, ...]]:
    """What the line would share with its like on another page: all of its text, but for a number that counts pages."""
    text, place = " ".join(box.text for box in line), round(line[0].baseline / 4)
    if _PAGE_NUMBER.fullmatch(text) and not re.search(r"\d", text):
        return [(place, "roman")]
    keys: list[tuple[object, ...]] = [(place, text)]
    for number in re.finditer(r"\d{1,4}", text[:200]):
        before, after = text[: number.start()], text[number.end() :]
        # "Invoice 7" and "Step 7" also go up by one a page.
        apart = any(box.text == number[0] for box in line) or _PAGE_NUMBER.fullmatch(text)
        if (
            apart
            or re.search(r"(?i)(\b(page|seite|página|p\.)|[|–•·-]) ?$", before)
            or re.match(r" ?(of |/|\|)", after)
        ):
            keys.append((place, "" if apart and len(line) == 1 else before + after, int(number[0]) - page))
    return keys


def regions_of(boxes: list[Box], splits: int = 0) -> list[list[list[Box]]]:
    """The page's columns, and the stretches that span them, in reading order. Each is a list of lines."""
    lines = lines_of(boxes)
    starts = Counter(round(box.left) for box in boxes if _is_prose(box))
    margin = min((box.left for box in boxes), default=0)
    gutters = [
        left - 5 for left, count in sorted(starts.items()) if count + starts[left + 1] > 1 and left > margin + 60
    ]
    options = [(gutter, _bands(lines, gutter)) for gutter in gutters if splits < _MAX_SPLITS]
    covered = [sum(len(band) for in_columns, band in bands if in_columns) for _, bands in options]
    if not any(covered):
        return [lines] if lines else []
    gutter, bands = options[covered.index(max(covered))]
    regions = []
    for in_columns, band in bands:
        sides = [box for box in band if box.left < gutter], [box for box in band if box.left >= gutter]
        for part in sides if in_columns else (band,):
            regions += regions_of(part, splits + 1)
    return regions


def _is_prose(box: Box) -> bool:
    return box.right - box.left > 8 * box.size and (len(box.words) > 2 or not box.text.isascii())


def _bands(lines: list[list[Box]], gutter: float) -> list[tuple[bool, list[Box]]]:
    """The page cut at each line that crosses the gutter, and whether each part has a column on both sides."""
    cuts: list[list[Box]] = [[]]
    for line in lines:
        if any(box.left < gutter < box.right for box in line):
            cuts += [list(line), []]
        else:
            cuts[-1] += line
    bands: list[tuple[bool, list[Box]]] = []
    for number, band in enumerate(cuts):
        in_columns = number % 2 == 0 and _has_columns(band, gutter)
        if bands and not in_columns and not bands[-1][0]:
            bands[-1][1].extend(band)
        else:
            bands.append((in_columns, band))
    return bands


def _has_columns(band: list[Box], gutter: float) -> bool:
    """Columns of text have lines that fill them, which the columns of a table seldom do."""
    left, right = [box for box in band if box.left < gutter], [box for box in band if box.left >= gutter]
    if not left or not right:
        return False
    margin = min(box.left for box in left)
    full = [box for box in left if _is_prose(box) and box.right - box.left > 0.55 * (gutter - margin)]
    beside = [box for box in right if _is_prose(box) and box.left < gutter + 3 * box.size]
    if len(full) < 2 or len(beside) < 2:
        return False
    return len(full) > 7 or 2 * len(full) >= len(lines_of(left))

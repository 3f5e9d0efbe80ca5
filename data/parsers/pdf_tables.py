"""Tables in a PDF, which has only words and lines to show for them."""

import bisect
import itertools
from collections.abc import Iterable

from honed.data.parsers.pdf_page import Box, Rule, joined, lines_of, runs_of

_NEAR = 3.0
"""Points within which two rules meet."""


def ruled_tables(words: list[Box], rules: list[Rule]) -> tuple[list[Box], list[Box]]:
    """The tables that are drawn as a grid, and the words outside them."""
    tables = []
    for grid in _connected(rules):
        level = [rule for rule in grid if rule[2] - rule[0] > rule[3] - rule[1]]
        upright = [rule for rule in grid if rule[2] - rule[0] <= rule[3] - rule[1]]
        xs = _distinct([rule[0] for rule in upright] + _ends(level, 0, 2))
        ys = _distinct([rule[1] for rule in level] + _ends(upright, 1, 3))
        if len(xs) < 3 or len(ys) < 3:
            continue
        cells: dict[tuple[int, int], list[Box]] = {}
        outside = []
        for word in words:
            y = word.baseline - 0.3 * word.size
            row, column = bisect.bisect(ys, y) - 1, bisect.bisect(xs, (word.left + word.right) / 2) - 1
            if not (0 <= row < len(ys) - 1 and 0 <= column < len(xs) - 1):
                outside.append(word)
                continue
            # A merged cell has no rule through it.
            walls = [rule[0] for rule in upright if rule[1] - _NEAR <= y <= rule[3] + _NEAR]
            while column and not any(abs(wall - xs[column]) <= _NEAR for wall in walls):
                column -= 1
            cells.setdefault((row, column), []).append(word)
        if rows := _rows(cells, len(xs) - 1):
            tables.append(Box("", xs[0], xs[-1], ys[0] + _NEAR, 10, rows=rows))
            words = outside
    return tables, words


def _rows(cells: dict[tuple[int, int], list[Box]], width: int) -> list[list[str]]:
    numbers = sorted({row for row, _ in cells})
    lines = {place: lines_of(runs_of(words)) for place, words in cells.items()}
    # A frame around a page or a chart is no table, and one ruled only between groups of rows is read as unruled.
    crowded = any(len(each) > 25 or sum(len(line) > 1 for line in each) > 2 for each in lines.values())
    if crowded or len(numbers) < 2 or len(cells) < len(numbers) + 2:
        return []
    rows = []
    for row in numbers:
        texts = [[joined(line).text for line in lines.get((row, column), [])] for column in range(width)]
        heights = {len(each) for each in texts if each}
        figures = any(len(each) > 1 and not any(map(str.isalpha, "".join(each))) for each in texts)
        if figures and len(heights) == 1:
            rows += [list(each) for each in itertools.zip_longest(*texts, fillvalue="")]
        else:
            rows.append(["\n".join(each) for each in texts])
    return rows


def _ends(rules: list[Rule], low: int, high: int) -> list[float]:
    return [min(rule[low] for rule in rules), max(rule[high] for rule in rules)] if rules else []


def _distinct(positions: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for position in sorted(positions):
        if not kept or position - kept[-1] > _NEAR:
            kept.append(position)
    return kept


def _connected(rules: list[Rule]) -> list[list[Rule]]:
    """Groups of rules that touch."""
    groups: list[tuple[Rule, list[Rule]]] = []
    for rule in sorted(rules, key=lambda rule: rule[1]):
        extent, members, apart = rule, [rule], []
        for other, theirs in groups:
            if all(
                extent[axis] - _NEAR <= other[axis + 2] and other[axis] - _NEAR <= extent[axis + 2] for axis in (0, 1)
            ):
                extent = (
                    min(extent[0], other[0]),
                    min(extent[1], other[1]),
                    max(extent[2], other[2]),
                    max(extent[3], other[3]),
                )
                members += theirs
            else:
                apart.append((other, theirs))
        groups = [*apart, (extent, members)]
    return [members for _, members in groups if len(members) > 3]


def with_aligned_tables(lines: list[list[Box]]) -> list[Box]:
    """One box for each line, except that lines whose gaps fall in columns become one table."""
    boxes, start = [], 0
    while start < len(lines):
        end = _table_end(lines, start)
        if end - start > 1 and (rows := _aligned(lines[start:end])):
            boxes.append(Box("", lines[start][0].left, lines[start][-1].right, lines[start][0].baseline, 10, rows=rows))
            start = end
        else:
            for line in lines[start : max(end, start + 1)]:
                boxes.append(line[0] if len(line) == 1 else joined(line))
            start = max(end, start + 1)
    return boxes


def _is_row(line: list[Box]) -> bool:
    if len(line) == 2 and len(line[0].text) <= 3 and not line[0].text.isalnum():
        # A bullet or a number, and its item.
        return False
    return any(after.left - before.right > 0.95 * after.size for before, after in itertools.pairwise(line))


def _table_end(lines: list[list[Box]], start: int) -> int:
    if not _is_row(lines[start]):
        return start
    end = start + 1
    for index in range(start + 1, len(lines)):
        first, pitch = lines[index][0], lines[index][0].baseline - lines[index - 1][0].baseline
        if first.rows or pitch > 3.2 * first.size:
            break
        wall = lines[end - 1][1].left if len(lines[end - 1]) > 1 else lines[start][1].left
        if _is_row(lines[index]) or (first.left >= wall - _NEAR and pitch < 1.5 * first.size and end == index):
            end = index + 1
        elif index > end or first.left < wall < first.right or first.size > 1.1 * lines[start][0].size:
            break
    return end


def _aligned(lines: list[list[Box]]) -> list[list[str]]:
    # The fullest rows show the columns. Others may have a cell that spans several.
    most = max(map(len, lines))
    columns: list[list[float]] = []
    for box in sorted((box for line in lines if len(line) >= most - most // 4 for box in line), key=lambda b: b.left):
        if columns and box.left < columns[-1][1]:
            columns[-1][1] = max(columns[-1][1], box.right)
        else:
            columns.append([box.left, box.right])
    rows: list[list[str]] = []
    for number, line in enumerate(lines):
        cells = [""] * len(columns)
        for box in line:
            overlaps = [min(right, box.right) - max(left, box.left) for left, right in columns]
            column = next((at for at, overlap in enumerate(overlaps) if overlap > 0), overlaps.index(max(overlaps)))
            cells[column] = f"{cells[column]} {box.text}".lstrip()
        close = number and line[0].baseline - lines[number - 1][0].baseline < 1.35 * line[0].size
        if close and not cells[0] and len(line) == 1:
            rows[-1] = [f"{above}\n{cell}".strip() for above, cell in zip(rows[-1], cells, strict=True)]
        else:
            rows.append(cells)
    return rows if len(columns) > 1 and sum(sum(map(bool, row)) > 1 for row in rows) > 1 else []

"""A PDF's lines as paragraphs, with the breaks that layout made taken out again."""

import itertools
import re
import statistics

from honed.data.parsers.draft import BULLET, NUMBERED, clean
from honed.data.parsers.pdf_layout import regions_of
from honed.data.parsers.pdf_page import Box, joined
from honed.data.parsers.pdf_tables import with_aligned_tables

Paragraph = list[Box]

_ENDED = re.compile(r"[.!?:;。！？][\"'”’)\]\d]*\Z")
_BROKEN = re.compile(r"(?<![^\W\d_])([^\W\d_]+)[\x02\xad-]\n([^\W\d_]+)")
_UNSPACED = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff\uff00-\uffef])")


def paragraphs_of(boxes: list[Box]) -> list[Paragraph]:
    paragraphs: list[Paragraph] = []
    for region in regions_of(boxes):
        lines = with_aligned_tables(region)
        pitches = sorted((b.baseline - a.baseline) / b.size for a, b in itertools.pairwise(lines))
        pitch = min(max(pitches[len(pitches) // 4], 1.15), 2.4) if pitches else 1.2
        # One long address may stick out past the margin.
        rights = [line.right for line in lines]
        edge = statistics.quantiles(rights, n=10)[-1] if len(lines) > 9 else max(rights)
        current: Paragraph = []
        for line in lines:
            if not current or not _goes_on(current, line, pitch, edge):
                current = _interrupted(paragraphs, line)
                paragraphs += [] if current else [current]
            current.append(line)
    return paragraphs


def _interrupted(paragraphs: list[Paragraph], line: Box) -> Paragraph:
    """The paragraph that the line carries on, past the foot of a column, footnotes or a figure. Else a new one."""
    prose = (each for each in reversed(paragraphs[-12:]) if len(each) > 1 and _alike(each[-1], line))
    last = next(prose, None)
    if not last or not _mid_sentence(last[-1], line) or len(line.words) < 2:
        return []
    full = last[-1].right - last[-1].left > 0.85 * max(each.right - each.left for each in last)
    return last if full and not _has_ended_since(paragraphs, last) else []


def _has_ended_since(paragraphs: list[Paragraph], last: Paragraph) -> bool:
    later = itertools.takewhile(lambda each: each is not last, reversed(paragraphs))
    return any(_alike(each[-1], last[-1]) and _ENDED.search(each[-1].text) for each in later)


def finish_sentences(pages: list[list[Paragraph]]) -> None:
    """Move the end of a sentence that runs over to the page on which it began."""
    for before, page in itertools.pairwise(pages):
        for paragraph in page[:40]:
            if last := _interrupted(before, paragraph[0]):
                while paragraph and not _ENDED.search(last[-1].text):
                    words = paragraph.pop(0).words
                    ends = (at for at, (word, after) in enumerate(itertools.pairwise(words), 1) if _stops(word, after))
                    cut = next(ends, len(words))
                    last.append(joined(words[:cut]))
                    paragraph[:0] = [joined(words[cut:])] if words[cut:] else []
                break
        page[:] = filter(None, page)


def _stops(word: Box, after: Box) -> bool:
    return word.text.endswith((".", "!", "?")) and after.text[0].isupper()


def _alike(above: Box, line: Box) -> bool:
    return not (above.rows or line.rows) and abs(above.size - line.size) < 0.08 * line.size


def _mid_sentence(above: Box, line: Box) -> bool:
    return line.text[0].islower() and not _ENDED.search(above.text) and not NUMBERED.match(line.text)


def _goes_on(paragraph: Paragraph, line: Box, pitch: float, edge: float) -> bool:
    above = paragraph[-1]
    if not _alike(above, line) or line.baseline - above.baseline > 1.25 * pitch * line.size or BULLET.match(line.text):
        return False
    if _mid_sentence(above, line) or above.text.endswith("\x02"):
        return True
    in_list = BULLET.match(paragraph[0].text) or NUMBERED.match(paragraph[0].text)
    if above.bold != line.bold or (NUMBERED.match(line.text) and (in_list or _ENDED.search(above.text))):
        return False
    if _ENDED.search(above.text) and line.left - above.left > 0.7 * line.size and not in_list:
        return False
    # If the next word would have fitted, the line was ended on purpose.
    word = line.words[0].right - line.words[0].left if line.text.isascii() or len(line.words) > 1 else line.size
    centred = abs(above.left + above.right - line.left - line.right) < 4 and abs(above.left - line.left) > 4
    return centred or (above.right + word + line.size > edge and above.right - above.left > 10 * line.size)


def vocabulary(lines: list[Box]) -> set[str]:
    return set(re.findall(r"\w+(?:-\w+)*", clean(_BROKEN.sub(" ", "\n".join(line.text for line in lines))).lower()))


def unbroken(text: str, words: set[str]) -> str:
    """The lines as one. The document's other words tell a hyphen that belongs from one that only broke a word."""

    def mended(match: re.Match[str]) -> str:
        head, tail = clean(match[1]).lower(), clean(match[2]).lower()
        halves = head in words and tail in words and min(len(head), len(tail)) > 2
        compound = halves or match[2][0].isupper() != match[1][-1].isupper() or match.string[match.end() :][:1] == "-"
        keep = f"{head}-{tail}" in words or (head + tail not in words and compound and "\xad" not in match[0])
        return f"{match[1]}{'-' * keep}{match[2]}"

    text = _UNSPACED.sub("", _BROKEN.sub(mended, text))
    return re.sub(r"(?<=\S)[\x02-]\n", "-", text).replace("\x02", "-").replace("\n", " ")

"""Pages of a PDF or a scan: lines in reading order, made into paragraphs, headings, lists and tables."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from honed.data.parsers.draft import BULLET, NUMBERED, Draft
from honed.data.parsers.pdf_layout import without_margins
from honed.data.parsers.pdf_page import Box
from honed.data.parsers.pdf_prose import Paragraph, finish_sentences, paragraphs_of, unbroken, vocabulary

Page = list[list[Box]]
"""The runs of words and the tables in each direction of writing, the main one first."""

_SECTION_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=[. ]))((?:\.\d{1,2})*)\.? +\S")


def write(drawn: Sequence[Page], pixels: Mapping[int, bytes], draft: Draft) -> None:
    """`pixels` are those of the scanned pages, by place in the list.

    Text that is turned, such as the label of an axis, follows the rest of its page and is never a heading.
    """
    pages = list(map(paragraphs_of, without_margins([page[0] if page else [] for page in drawn])))
    finish_sentences(pages)
    turned = [[each for boxes in page[1:] for each in paragraphs_of(boxes)] for page in drawn]
    lines = [line for page in pages for paragraph in page for line in paragraph]
    words = vocabulary(lines)
    styles: Counter[tuple[int, bool]] = Counter()
    for line in lines:
        styles[round(line.size), line.bold] += len(line.text) + sum(len(cell) for row in line.rows for cell in row)
    body = max(styles, key=styles.__getitem__, default=(0, False))
    ranks = sorted({round(each[0].size) for page in pages for each in page if _is_heading(each, body)}, reverse=True)
    for number, (page, aside) in enumerate(zip(pages, turned, strict=True), start=1):
        draft.page, start = number, draft.length
        for index, paragraph in enumerate(page + aside):
            text = unbroken("\n".join(line.text for line in paragraph), words)
            if paragraph[0].rows:
                draft.table([unbroken(cell, words) for cell in row] for row in paragraph[0].rows)
            elif index < len(page) and _is_heading(paragraph, body):
                draft.heading(text, ranks.index(round(paragraph[0].size)) + 1 + _depth(text, len(ranks)))
            elif marked := BULLET.match(text) or NUMBERED.match(text):
                draft.item(text[marked.end() :], marked[0].strip() if marked.re is NUMBERED else "-")
            else:
                draft.paragraph(text)
        if number - 1 in pixels:
            draft.picture(pixels[number - 1], start)


def _depth(heading: str, sizes: int) -> int:
    """Where all headings are one size, only their numbers show which is under which."""
    number = _SECTION_NUMBER.match(heading)
    return number[1].count(".") if number and sizes < 3 else 0


def _is_heading(paragraph: Paragraph, body: tuple[int, bool]) -> bool:
    text, size = " ".join(line.text for line in paragraph), paragraph[0].size
    if len(paragraph) > 3 or len(text) > 160 or sum(map(str.isalpha, text)) < 2 or BULLET.match(text):
        return False
    if size > 1.14 * body[0]:
        return not text.endswith((".", ","))
    bold = all(line.bold for line in paragraph) and not body[1] and size > 0.95 * body[0]
    return bold and len(text) < 100 and not text.endswith((".", ",")) and (": " not in text or text[0].isdigit())

"""PDF: lines in reading order, made into paragraphs, headings, lists and tables."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import pypdfium2

from honed.core.errors import InputError
from honed.data.parsers import pdf_layout, pdf_page, pdf_tables
from honed.data.parsers.dates import date_in
from honed.data.parsers.draft import BULLET, NUMBERED, Draft, clean
from honed.data.parsers.headings import metadata_in
from honed.data.parsers.office import real_title
from honed.data.parsers.pdf_page import Box
from honed.data.parsers.pdf_prose import Paragraph, finish_sentences, paragraphs_of, unbroken, vocabulary
from honed.data.parsers.reading import Reading

MAX_PAGES = 20_000

_SECTION_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=[. ]))((?:\.\d{1,2})*)\.? +\S")


def read(path: Path) -> Reading:
    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise InputError("It is encrypted. Save a copy that opens with no password.") from None
        raise InputError("It is damaged, or not a PDF. Save it again.") from None
    with document:
        if len(document) > MAX_PAGES:
            raise InputError(f"It has more than the limit of {MAX_PAGES:,} pages. Split it.")
        stated = {key: document.get_metadata_value(key) for key in ("Title", "Author", "ModDate", "CreationDate")}
        pages = [_drawn(document, number) for number in range(len(document))]
    draft = Draft(real_title(stated["Title"]), date=date_in(stated["ModDate"] or stated["CreationDate"]))
    draft.metadata = metadata_in({"author": real_title(stated["Author"])})
    bodies = pdf_layout.without_margins([page[0] if page else [] for page in pages])
    upright = list(map(paragraphs_of, bodies))
    finish_sentences(upright)
    turned = [[each for boxes in (page or [])[1:] for each in paragraphs_of(boxes)] for page in pages]
    _write(upright, turned, draft)
    if unread := [str(number) for number, page in enumerate(pages, start=1) if page is None]:
        named = ", ".join(unread[:20]) + (f" and {len(unread) - 20:,} more" if len(unread) > 20 else "")
        which = "It has" if not draft.length else f"Pages {named} have" if len(unread) > 1 else f"Page {named} has"
        draft.notes.append(f"{which} no text layer, as in a scan. Run the file through OCR, such as ocrmypdf.")
    return draft.reading()


def _drawn(document: Any, number: int) -> list[list[Box]] | None:
    """The runs of words and the tables in each direction of writing, or None if the page shows no readable text."""
    try:
        page = document[number]
    except pypdfium2.PdfiumError:
        return None
    try:
        directions, turns = pdf_page.words_on(page)
        text = "".join(word.text for words in directions for word in words)
        # A font with no map to Unicode gives control codes, and a scanner may stamp only a page number.
        if 2 * len(clean(text)) < len(text) or (len(text) < 12 and not text.isalpha() and pdf_page.has_picture(page)):
            return None
        if not directions:
            return None if any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])) else []
        tables, words = pdf_tables.ruled_tables(directions[0], pdf_page.rules_on(page, turns))
        return [tables + pdf_page.runs_of(words), *map(pdf_page.runs_of, directions[1:])]
    finally:
        page.close()


def _write(pages: list[list[Paragraph]], turned: list[list[Paragraph]], draft: Draft) -> None:
    """Text that is `turned`, such as the label of an axis, follows the rest of its page and is never a heading."""
    lines = [line for page in pages for paragraph in page for line in paragraph]
    words = vocabulary(lines)
    styles: Counter[tuple[int, bool]] = Counter()
    for line in lines:
        styles[round(line.size), line.bold] += len(line.text) + sum(len(cell) for row in line.rows for cell in row)
    body = max(styles, key=styles.__getitem__, default=(0, False))
    ranks = sorted({round(each[0].size) for page in pages for each in page if _is_heading(each, body)}, reverse=True)
    for number, (page, aside) in enumerate(zip(pages, turned, strict=True), start=1):
        draft.page = number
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

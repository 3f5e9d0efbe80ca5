"""PDF: lines in reading order, made into paragraphs, headings, lists and tables."""

import itertools
import re
import statistics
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
from honed.data.parsers.reading import Reading

MAX_PAGES = 20_000

_ENDED = re.compile(r"[.!?:;。！？][\"'”’)\]\d]*\Z")
_BROKEN = re.compile(r"(?<![^\W\d_])([^\W\d_]+)[\x02\xad-]\n([^\W\d_]+)")
_SECTION_NUMBER = re.compile(r"(?:\d{1,2}|[A-Z](?=[. ]))((?:\.\d{1,2})*)\.? +\S")
_UNSPACED = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff\uff00-\uffef])")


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
    paragraphs = [_paragraphs([body, *(page or [])[1:]]) for body, page in zip(bodies, pages, strict=True)]
    _write(paragraphs, draft)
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


def _paragraphs(directions: list[list[Box]]) -> list[list[Box]]:
    paragraphs: list[list[Box]] = []
    for region in itertools.chain.from_iterable(map(pdf_layout.regions_of, directions)):
        lines = pdf_tables.with_aligned_tables(region)
        pitches = sorted((b.baseline - a.baseline) / b.size for a, b in itertools.pairwise(lines))
        pitch = min(max(pitches[len(pitches) // 4], 1.15), 2.4) if pitches else 1.2
        # One long address may stick out past the margin.
        edge = statistics.quantiles([line.right for line in lines], n=10)[-1] if len(lines) > 9 else None
        edge = edge or max(line.right for line in lines)
        for number, line in enumerate(lines):
            if number:
                goes_on = _goes_on(paragraphs[-1], line, pitch, edge)
            else:
                goes_on = (
                    bool(paragraphs) and _alike(paragraphs[-1][-1], line) and _mid_sentence(paragraphs[-1][-1], line)
                )
            if goes_on:
                paragraphs[-1].append(line)
            else:
                paragraphs.append([line])
    return paragraphs


def _alike(above: Box, line: Box) -> bool:
    return not (above.rows or line.rows) and abs(above.size - line.size) < 0.08 * line.size


def _mid_sentence(above: Box, line: Box) -> bool:
    return line.text[0].islower() and not _ENDED.search(above.text) and not NUMBERED.match(line.text)


def _goes_on(paragraph: list[Box], line: Box, pitch: float, edge: float) -> bool:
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


def _write(pages: list[list[list[Box]]], draft: Draft) -> None:
    lines = [line for page in pages for paragraph in page for line in paragraph]
    words = set(re.findall(r"\w+(?:-\w+)*", clean(_BROKEN.sub(" ", "\n".join(line.text for line in lines))).lower()))
    styles: Counter[tuple[int, bool]] = Counter()
    for line in lines:
        styles[round(line.size), line.bold] += len(line.text) + sum(len(cell) for row in line.rows for cell in row)
    body = max(styles, key=styles.__getitem__, default=(0, False))
    ranks = sorted({round(each[0].size) for page in pages for each in page if _is_heading(each, body)}, reverse=True)
    for draft.page, page in enumerate(pages, start=1):
        for paragraph in page:
            text = _unbroken("\n".join(line.text for line in paragraph), words)
            if paragraph[0].rows:
                draft.table([_unbroken(cell, words) for cell in row] for row in paragraph[0].rows)
            elif _is_heading(paragraph, body):
                draft.heading(text, ranks.index(round(paragraph[0].size)) + 1 + _depth(text, len(ranks)))
            elif marked := BULLET.match(text) or NUMBERED.match(text):
                draft.item(text[marked.end() :], marked[0].strip() if marked.re is NUMBERED else "-")
            else:
                draft.paragraph(text)


def _depth(heading: str, sizes: int) -> int:
    """Where all headings are one size, only their numbers show which is under which."""
    number = _SECTION_NUMBER.match(heading)
    return number[1].count(".") if number and sizes < 3 else 0


def _is_heading(paragraph: list[Box], body: tuple[int, bool]) -> bool:
    text, size = " ".join(line.text for line in paragraph), paragraph[0].size
    if len(paragraph) > 3 or len(text) > 160 or sum(map(str.isalpha, text)) < 2 or BULLET.match(text):
        return False
    if size > 1.14 * body[0]:
        return not text.endswith((".", ","))
    bold = all(line.bold for line in paragraph) and not body[1] and size > 0.95 * body[0]
    return bold and len(text) < 100 and not text.endswith((".", ",")) and ": " not in text


def _unbroken(text: str, words: set[str]) -> str:
    """The lines as one. The document's other words tell a hyphen that belongs from one that only broke a word."""

    def mended(match: re.Match[str]) -> str:
        head, tail = clean(match[1]).lower(), clean(match[2]).lower()
        halves = head in words and tail in words and min(len(head), len(tail)) > 2
        compound = halves or match[2][0].isupper() != match[1][-1].isupper() or match.string[match.end() :][:1] == "-"
        keep = f"{head}-{tail}" in words or (head + tail not in words and compound and "\xad" not in match[0])
        return f"{match[1]}{'-' * keep}{match[2]}"

    text = _UNSPACED.sub("", _BROKEN.sub(mended, text))
    return re.sub(r"(?<=\S)[\x02-]\n", "-", text).replace("\x02", "-").replace("\n", " ")

"""PDF: the text that each page draws, or else what OCR reads on it."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2

from honed.core.errors import InputError
from honed.data import images
from honed.data.parsers import ocr, pdf_page, pdf_tables, scans
from honed.data.parsers.dates import date_in
from honed.data.parsers.draft import Draft, clean
from honed.data.parsers.headings import metadata_in
from honed.data.parsers.office import real_title
from honed.data.parsers.pages import Page
from honed.data.parsers.reading import Reading

MAX_PAGES = 20_000

_STAMP = 100
"""Characters. A page with fewer, over a picture that fills it, may be a scan with a stamp or an app's name on it."""
_RENDERED_PIXELS, _MOST_DPI = 4_000_000, 300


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
        draft = Draft(real_title(stated["Title"]), date=date_in(stated["ModDate"] or stated["CreationDate"]))
        drawn = [_drawn(document, number) for number in range(len(document))]
        found, unread = _scanned(document, drawn, draft)
    draft.metadata = metadata_in({"author": real_title(stated["Author"])})
    scans.write([page or [] for page in drawn], found, draft)
    for reason, numbers in unread.items():
        which = "It has" if not draft.length else _named(numbers)
        draft.notes.append(f"{which} no text layer, as in a scan. {reason}")
    return draft.reading()


def _scanned(
    document: Any, drawn: Sequence[Page | None], draft: Draft
) -> tuple[dict[int, scans.Scan], dict[str, list[int]]]:
    """What OCR reads on the pages that need it, and by reason those that are left with no text."""
    blank = [number for number, page in enumerate(drawn) if page is None]
    stamped = [
        number for number, page in enumerate(drawn) if page and _length(page) < _STAMP and _is_covered(document, number)
    ]
    if not ocr.installed():
        draft.lacked = "ocr" if blank or stamped else ""
        return {}, {ocr.MISSING: blank} if blank else {}
    if len(blank + stamped) > scans.MAX_PAGES:
        return {}, {scans.TOO_MANY: sorted(blank + stamped)}
    found, unread = {}, dict[str, list[int]]()
    for number in blank + stamped:
        try:
            scan = scans.read(*_rendered(document, number))
        except (InputError, pypdfium2.PdfiumError) as error:
            reason = str(error) if isinstance(error, InputError) else "It is damaged. Save it again."
            unread.setdefault(reason, []).append(number)
            continue
        if scan.length > 2 * _length(drawn[number] or []):
            found[number] = scan
        elif drawn[number] is None:
            unread.setdefault("OCR found no words there.", []).append(number)
    return found, unread


def _length(page: Page) -> int:
    return sum(len(box.text) + sum(len(cell) for row in box.rows for cell in row) for boxes in page for box in boxes)


def _is_covered(document: Any, number: int) -> bool:
    with closing(document[number]) as page:
        return pdf_page.has_picture(page)


def _rendered(document: Any, number: int) -> tuple[Any, float]:
    """The page as an image, and its pixels to a point."""
    with closing(document[number]) as page:
        for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
            images.check_size(*each.get_px_size())
        scale = min(math.sqrt(_RENDERED_PIXELS / math.prod(page.get_size())), _MOST_DPI / 72)
        return page.render(scale=scale).to_pil().convert("RGB"), scale


def _named(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 20:,} more" if len(numbers) > 20 else ""
    named = ", ".join(str(number + 1) for number in numbers[:20]) + more
    return f"Pages {named} have" if len(numbers) > 1 else f"Page {named} has"


def _drawn(document: Any, number: int) -> Page | None:
    """None if the page shows no readable text."""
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

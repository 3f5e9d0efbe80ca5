"""Image files: one page, or each page of a TIFF, read by OCR."""

import itertools
import re
from pathlib import Path

from PIL import Image, ImageSequence

from honed.core.errors import InputError
from honed.data import images
from honed.data.parsers import ocr, scans
from honed.data.parsers.draft import Draft
from honed.data.parsers.reading import Reading


def read(path: Path, photos: bool) -> Reading:
    with images.opened(path) as image:
        numbers = _pages(image)
        if not ocr.installed():
            return Reading(notes=[f"It is an image. {ocr.MISSING}"], lacked="ocr")
        found = []
        for number in numbers:
            image.seek(number)
            found.append(scans.read(images.upright(image, scans.READ_PIXELS)))
    draft = Draft()
    if not all(scan.wordless for scan in found):
        scans.write([[] for _ in found], {at: scan for at, scan in enumerate(found) if scan.lines}, draft)
    elif photos:
        # A hit needs some text to stand for it, and a citation some to quote.
        words = [re.sub(r"[-_\s]+", " ", path.stem), *(line.text for line in found[0].lines)]
        draft.paragraph(f"Picture: {', '.join(words)}")
        draft.picture(found[0].pixels, 0, wordless=True)
    else:
        return Reading(lacked="photos")
    return draft.reading()


def _pages(image: Image.Image) -> range:
    """All are checked before any is decoded. Except in a TIFF, further frames are an animation or a preview."""
    count = 0
    for frame in itertools.islice(ImageSequence.Iterator(image), None if image.format == "TIFF" else 1):
        images.check_size(*frame.size)
        if (count := count + 1) > scans.MAX_PAGES:
            raise InputError(f"It has more than the limit of {scans.MAX_PAGES:,} pages for OCR. Split it.")
    return range(count)

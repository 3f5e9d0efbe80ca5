"""Images to read, and documents that have pictures without any OCR."""

import io
from dataclasses import replace

from PIL import Image, ImageDraw, ImageFont

from honed.data.parsers.draft import Draft


def printed(*columns, size=(640, 200)):
    image = Image.new("RGB", size, "white")
    for number, lines in enumerate(columns):
        for row, line in enumerate(lines):
            place = 20 + number * size[0] // len(columns), 30 + 28 * row
            ImageDraw.Draw(image).text(place, line, "black", ImageFont.load_default(20))
    return image


def encoded(image, kind="PNG", **options):
    image.save(written := io.BytesIO(), kind, **options)
    return written.getvalue()


def pictured(name, text, colour, access=(), wordless=False):
    draft = Draft(name, access=access)
    draft.paragraph(text)
    draft.picture(encoded(Image.new("RGB", (64, 64), colour), "JPEG"), 0, wordless=wordless)
    return replace(draft.document(name), source=name)

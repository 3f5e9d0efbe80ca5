"""Which images are worth reading, and the pictures inside an Office file."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from honed.core.errors import InputError
from honed.data import images
from honed.data.parsers import ocr, scans
from honed.data.parsers.draft import Draft
from honed.data.parsers.pdf_prose import paragraphs_of, unbroken

MAX_PICTURES = 100
"""In one Office file."""

_FEWEST_BYTES, _SHORTEST, _LONGEST = 256, 48, 256
_DECORATION = re.compile(r"(?i)(?<![a-z])((fav)?icon|logo|sprite|avatar|emoji|badge|button)s?(?![a-z])")
_LARGEST_DECORATION = 1024 * 1024
_EMBED = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"


def is_icon(source: Path | IO[bytes], size: int, name: str = "") -> bool:
    """Told by its header and its name alone. One that cannot be opened is left for its reader to report."""
    if 0 < size < _FEWEST_BYTES:
        return True
    with suppress(Exception), images.opened(source) as image:
        named = bool(_DECORATION.search(name)) and image.width * image.height <= _LARGEST_DECORATION
        return named or min(image.size) < _SHORTEST or max(image.size) <= _LONGEST
    return False


class Inset:
    """Writes the text of each picture where it stands. One that is shown again, as a logo is, is read once."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._seen, self._count = draft, set[str](), 0

    def write(self, element: Any, part: Any) -> None:
        """`element` is the XML of a drawing, and `part` the part of the file that has it."""
        for each in element.iter("{*}blip", "{*}imagedata"):
            relation = part.rels.get(each.get(f"{_EMBED}embed") or each.get(f"{_EMBED}id"))
            if relation is not None and not relation.is_external and relation.target_part.partname not in self._seen:
                self._seen.add(relation.target_part.partname)
                self._read(relation.target_part.blob)

    def close(self) -> None:
        if self._count and not ocr.installed():
            self._draft.lacked = "ocr"
            self._draft.notes.append(f"Any text in its pictures is left out. {ocr.MISSING}")
        elif self._count > MAX_PICTURES:
            self._draft.notes.append(
                f"Only the first {MAX_PICTURES} of its {self._count:,} pictures are read. Split it."
            )

    def _read(self, data: bytes) -> None:
        if is_icon(io.BytesIO(data), len(data)):
            return
        try:
            with images.opened(io.BytesIO(data)) as image:
                self._count += 1
                if self._count > MAX_PICTURES or not ocr.installed():
                    return
                scan = scans.read(images.upright(image, scans.READ_PIXELS))
        except InputError as error:
            # Other kinds, such as EMF, are drawings.
            if str(error) != images.UNKNOWN:
                self._draft.notes.append(f"A picture is left out. {error}")
            return
        draft, start = self._draft, self._draft.length
        for paragraph in (each for boxes in scans.page_of(scan) if not scan.wordless for each in paragraphs_of(boxes)):
            if paragraph[0].rows:
                draft.table(paragraph[0].rows)
            else:
                draft.paragraph(unbroken("\n".join(line.text for line in paragraph), set()))
        draft.picture(scan.pixels, start, wordless=scan.wordless)

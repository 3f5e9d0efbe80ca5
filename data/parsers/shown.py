"""An image that a restricted page shows is part of that page, wherever its file lies."""

import html
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from honed.core.errors import InputError
from honed.data.parsers.folders import File
from honed.data.parsers.formats import reader_of, suffix
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

_ENDING = re.compile(r"\.(png|jpe?g|tiff?|webp)\b")
_ABOUT_ACCESS = re.compile(r"\baccess\b", re.IGNORECASE)
_LONGEST_PATH = 400


def restrict_shown(readings: Mapping[File, Reading]) -> dict[File, str]:
    """Add to each image's rules the lists of every page that names it.

    Returns the images to leave out, each with the page whose list could not be understood.
    """
    barred: dict[File, str] = {}
    by_name: dict[str, list[File]] = defaultdict(list)
    for file in (each for each, reading in readings.items() if reading.documents and _reader(each) == "image"):
        by_name[file.path.name.casefold()].append(file)
    for page, reading in readings.items() if by_name else ():
        lists = {*page.rules, *(each.access for each in reading.documents if each.access)}
        unclear = any(_ABOUT_ACCESS.search(each) for each in (reading.failed, *reading.notes))
        if (lists or unclear) and _may_link(page):
            for image in _shown(page, by_name):
                image.rules.extend(sorted(lists))
                barred |= {image: page.name} if unclear else {}
    return barred


def _reader(file: File) -> str:
    return reader_of(file.path.name)


def _may_link(file: File) -> bool:
    return _reader(file) in ("web", "markdown", "plain", "xml", "exports") and suffix(file.path.name) != ".parquet"


def _shown(page: File, by_name: Mapping[str, list[File]]) -> Iterator[File]:
    """Markup is not parsed, since any mention will do. A path that leads to no image stands for all of that name."""
    text = ""
    with suppress(InputError, OSError):
        text = unquote(html.unescape(read_text(page.path))).replace("\\", "/").casefold()
    for ending in _ENDING.finditer(text):
        before = text[max(ending.end() - _LONGEST_PATH, 0) : ending.end()]
        last = before.rpartition("/")[2]
        starts = [0, *(each.end() for each in re.finditer(r"[^\w-]", last))]
        if named := next((by_name[last[at:]] for at in starts if last[at:] in by_name), None):
            folder = page.path.parent.as_posix().casefold()
            paths = {posixpath.relpath(each.path.as_posix().casefold(), folder): each for each in named}
            exact = [
                each for path, each in paths.items() if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path)}\Z", before)
            ]
            yield from exact or named

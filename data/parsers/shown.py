"""An image that a restricted page shows is part of that page, wherever its file lies."""

import html
import json
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from urllib.parse import unquote

from honed.core.errors import InputError
from honed.data.json_lines import first_row, pieces
from honed.data.parsers.folders import File
from honed.data.parsers.formats import reader_of, suffix
from honed.data.parsers.memory import Memory
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

_ENDING = re.compile(r"\.(png|jpe?g|tiff?|webp)\b")
_ABOUT_ACCESS = re.compile(r"\baccess\b", re.IGNORECASE)
_LONGEST_PATH = 400


def restrict_shown(readings: Mapping[File, Reading], memory: Memory) -> dict[File, str]:
    """Give each image the lists of every page that names it. If none does any longer, it keeps those that it had.

    Returns the images to leave out, each with the page whose list could not be understood.
    """
    barred: dict[File, str] = {}
    by_name: dict[str, list[File]] = defaultdict(list)
    for file in (each for each, reading in readings.items() if reading.documents and _reader(each) == "image"):
        by_name[_folded(file.path.name)].append(file)
    taken, public = defaultdict[File, set[tuple[str, ...]]](set), []
    for page in filter(_may_link, readings if by_name else ()):
        reading = readings[page]
        lists = {*page.rules, *(each.access for each in reading.documents if each.access)}
        unclear = any(_ABOUT_ACCESS.search(each) for each in (reading.failed, *reading.notes))
        if not lists and not unclear:
            public.append(page)
            continue
        for image in _shown(page, by_name):
            taken[image] |= lists
            barred |= {image: page.name} if unclear else {}
    # To withdraw a restricted page must not publish its screenshots.
    left = {each: had for each in chain(*by_name.values()) if each not in taken and (had := memory.taken(each))}
    for image in (each for page in (public if left else ()) for each in _shown(page, by_name)):
        left.pop(image, None)
    for image, lists in (taken | left).items():
        image.taken.extend(sorted(lists))
        image.rules.extend(image.taken)
    return barred


def _reader(file: File) -> str:
    return reader_of(file.path.name)


def _may_link(file: File) -> bool:
    return _reader(file) in ("web", "markdown", "plain", "xml", "exports") and suffix(file.path.name) != ".parquet"


def _shown(page: File, by_name: Mapping[str, list[File]]) -> Iterator[File]:
    """Markup is not parsed, since any mention will do. A path that leads to no image stands for all of that name."""
    with suppress(InputError, OSError):
        for piece in pieces(page.path) if first_row(page.path) else [read_text(page.path)]:
            yield from _named("\n".join(_spellings(piece)), page, by_name)


def _named(text: str, page: File, by_name: Mapping[str, list[File]]) -> Iterator[File]:
    for ending in _ENDING.finditer(text):
        before = text[max(ending.end() - _LONGEST_PATH, 0) : ending.end()]
        last = before.rpartition("/")[2]
        starts = [0, *(each.end() for each in re.finditer(r"[^\w-]", last))]
        if named := next((by_name[last[at:]] for at in starts if last[at:] in by_name), None):
            folder = _folded(page.path.parent.as_posix())
            paths = {posixpath.relpath(_folded(each.path.as_posix()), folder): each for each in named}
            exact = [
                each for path, each in paths.items() if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path)}\Z", before)
            ]
            yield from exact or named


def _spellings(text: str) -> set[str]:
    """As it is, and without the escapes of JSON, Markdown and forms, which may also be part of a real path."""
    plain = re.sub(r"(?:\\u[0-9a-fA-F]{4})+", lambda found: json.loads(f'"{found[0]}"'), text)
    forms = {text, plain, re.sub(r"\\+(?=[^\w\s/]|_)", "", plain)}
    forms |= {each.replace("+", " ") for each in forms}
    return {_folded(unquote(html.unescape(each)).replace("\\", "/")) for each in forms}


def _folded(name: str) -> str:
    """A Mac writes an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name.casefold())

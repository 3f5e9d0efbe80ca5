"""Navigation that only shows as such because the other pages of a site have it too."""

from collections import Counter, defaultdict
from dataclasses import replace

from honed.data.documents import Document, Section
from honed.data.parsers.draft import Outline
from honed.data.parsers.folders import File
from honed.data.parsers.reading import Reading

MIN_PAGES = 3


def repeated(clutter: dict[File, list[int]]) -> dict[File, list[int]]:
    """Of each page's suspect blocks, those on at least half of the pages in some folder above it."""
    counts: dict[tuple[str, ...], Counter[int]] = defaultdict(Counter)
    pages: Counter[tuple[str, ...]] = Counter()
    folders = {file: (file.corpus, *file.source.split("/")[:-1]) for file, keys in clutter.items() if keys}
    for file, folder in folders.items():
        keys = set(clutter[file])
        for depth in range(len(folder)):
            counts[folder[: depth + 1]].update(keys)
            pages[folder[: depth + 1]] += 1
    common: dict[tuple[str, ...], set[int]] = {(): set()}
    for folder in sorted(counts, key=len):
        needed = max(MIN_PAGES, pages[folder] / 2)
        common[folder] = common[folder[:-1]] | {key for key, count in counts[folder].items() if count >= needed}
    return {file: sorted(common[folder].intersection(clutter[file])) for file, folder in folders.items()}


def without(reading: Reading, keys: list[int]) -> Reading:
    if not keys:
        return reading
    dropped = set(keys)
    spans = [span for key, span in zip(reading.clutter, reading.spans, strict=True) if key in dropped]
    document = _cut(reading.documents[0], spans)
    return replace(reading, documents=[document] if document.text else reading.documents, dropped=keys)


def _cut(document: Document, spans: list[tuple[int, int]]) -> Document:
    old, text = document.text, ""
    starts = [section.start for section in reversed(document.sections) if old.startswith("#", section.start)]
    sections, outline = {0: Section(0)}, Outline()
    for (_, start), (end, _) in zip([(0, 0), *spans], [*spans, (len(old), 0)], strict=True):
        if not (piece := old[start:end].strip("\n")):
            continue
        start = old.index(piece[0], start)
        if text:
            in_list = piece.startswith("- ") and text.startswith("- ", text.rfind("\n") + 1)
            text += "\n" if in_list else "\n\n"
        while starts and starts[-1] < end:
            if (at := starts.pop() - start) >= 0:
                signs, _, heading = piece[at : at + 400].partition("\n")[0].partition(" ")
                if not signs.strip("#"):
                    outline.enter(len(signs), heading)
                    sections[len(text) + at] = Section(len(text) + at, None, str(outline))
        text += piece
    return replace(document, text=text, sections=tuple(sections.values()))

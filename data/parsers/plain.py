"""Plain text, and the light markups whose headings are underlined or start with signs."""

import re
from pathlib import Path

from honed.data.parsers.draft import BULLET, NUMBERED, Draft, unwrapped
from honed.data.parsers.front_matter import opened
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

_RULE = re.compile(r"([-=~^*#+\"'`])\1{2,}")
_SIGNED = {".adoc": "=", ".asciidoc": "=", ".org": r"\*", ".txt": "#", ".text": "#", "": "#"}


def read(path: Path) -> Reading:
    draft, text = opened(read_text(path))
    write(text, draft, _SIGNED.get(path.suffix.lower(), ""))
    return draft.reading()


def write(text: str, draft: Draft, sign: str = "#") -> None:
    signed = re.compile(rf"({sign}{{1,6}}) +(\S.*)" if sign else "(?!)")
    underlines: list[tuple[str, bool]] = []
    pages = text.split("\f")
    for number, page in enumerate(pages, start=1):
        draft.page = number if len(pages) > 1 else None
        for block in re.split(r"\n[^\S\n]*\n", page):
            lines = [line.rstrip() for line in block.split("\n") if line.strip()]
            overlined = bool(lines and _RULE.fullmatch(lines[0]))
            lines = lines[overlined:]
            if len(lines) > 1 and _RULE.fullmatch(lines[1]) and 2 * len(lines[1]) >= len(lines[0].strip()):
                # As in reStructuredText, each new style of underline is one level deeper.
                style = lines[1][0], overlined
                underlines += [] if style in underlines else [style]
                draft.heading(lines[0], underlines.index(style) + 1)
                lines = lines[2:]
            elif lines and (heading := signed.fullmatch(lines[0])) and not any(map(signed.fullmatch, lines[1:2])):
                draft.heading(heading[2], len(heading[1]))
                lines = lines[1:]
            _write_lines([line for line in lines if not _RULE.fullmatch(line)], draft)


def _write_lines(lines: list[str], draft: Draft) -> None:
    runs: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        words = line.lstrip()
        if marked := BULLET.match(words) or NUMBERED.match(words):
            runs.append((marked[0].strip() if marked.re is NUMBERED else "-", [words[marked.end() :]]))
        elif runs[-1][0] and words == line and not words[0].islower():
            runs.append(("", [line]))
        else:
            runs[-1][1].append(line)
    for marker, run in runs:
        if marker:
            draft.item(" ".join(run), marker)
        elif len(run) > 1 and len(tabs := {line.strip().count("\t") for line in run}) == 1 and tabs != {0}:
            draft.table(line.strip().split("\t") for line in run)
        elif all(line.lstrip().startswith(("|", "+-", "+=")) for line in run):
            draft.table(line.strip().strip("|").split("|") for line in run if line.strip("|+-=: "))
        else:
            draft.paragraph(unwrapped(run))

"""Source code, kept as it is, with a section for each top-level definition."""

import re
from pathlib import Path

from honed.core.errors import InputError
from honed.data.documents import Document, Section
from honed.data.parsers.draft import clean
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

MAX_LINE = 20_000

_DEFINITION = re.compile(
    r"(?:(?:export|default|public|private|internal|protected|static|abstract|final|sealed|async|data|unsafe"
    r"|pub(?:\(\w+\))?) ){0,5}"
    r"(?:def|class|function\*?|func(?: \([^)]{0,80}\))?|fn|fun|interface|struct|enum|trait|impl|type|module|defmodule"
    r"|object|record|message|service|sub|(?i:create (?:or replace )?(?:table|view|function)(?: if not exists)?))"
    r" +([\w.$]+)"
    r"|(?:export )?const ([\w$]+) = (?:async )?(?:\(|function)"
)
_LEADS_IN = ("@", "#", "//", "/*", " *", "--")


def read(path: Path) -> Reading:
    text = clean(read_text(path)).lstrip("\n").rstrip()
    if re.search(r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?:\\n)?[\w+/]{40}", text):
        raise InputError("It holds a private key. Move the key out of the file.")
    lines = text.split("\n")
    if len(text) > MAX_LINE and len(text) > 1000 * len(lines):
        raise InputError("It is minified or generated code. Index its source instead.")
    sections = {0: Section(0)}
    position, lead = 0, None
    for line in lines:
        if found := _DEFINITION.match(line):
            # Comments and decorators belong to the definition below them.
            start = position if lead is None else lead
            sections[start] = Section(start, None, found[1] or found[2])
        lead = (position if lead is None else lead) if line.startswith(_LEADS_IN) else None
        position += len(line) + 1
    return Reading([Document("", "", text, sections=tuple(sections.values()), code=True)])

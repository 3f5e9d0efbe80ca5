"""Markdown. Its blocks are put in the common form, and what is inside a line stays as written."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

from honed.core.errors import InputError
from honed.data.parsers.draft import Draft, unwrapped
from honed.data.parsers.front_matter import opened
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

MAX_PARTS = 1_000_000
"""Lines and table cells. The parser takes up to 2 KB for each, however short it is."""

_NESTING = 100
_PARSER = MarkdownIt("commonmark", {"maxNesting": _NESTING}).enable("table").disable(["inline", "reference"])
_ANCHOR = re.compile(r" \{#[\w-]+\}\Z")


def read(path: Path) -> Reading:
    draft, text = opened(read_text(path))
    write(text, draft)
    return draft.reading()


def write(text: str, draft: Draft) -> None:
    if text.count("\n") + text.count("|") > MAX_PARTS:
        raise InputError(f"It has more than the limit of {MAX_PARTS:,} lines and table cells of Markdown. Split it.")
    tokens = _PARSER.parse(text)
    if any(token.level >= _NESTING - 1 for token in tokens):
        # The parser drops whatever is deeper.
        raise RecursionError
    marker = ""
    rows: list[list[str]] = []
    for index, token in enumerate(tokens):
        above = tokens[index - 1]
        if token.type == "list_item_open":
            marker = f"{token.info}." if token.info else "-"
        elif token.type == "list_item_close":
            marker = ""
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "table_close":
            draft.table(rows)
            rows = []
        elif token.type in ("fence", "code_block"):
            draft.code(token.content)
        elif token.type == "html_block":
            from honed.data.parsers.html import write_fragment

            write_fragment(token.content, draft)
        elif token.type != "inline":
            continue
        elif rows:
            rows[-1].append(token.content)
        elif above.type == "heading_open" and "\n" not in token.content:
            draft.heading(_ANCHOR.sub("", token.content), int(above.tag[1]))
        elif marker:
            draft.item(token.content, marker)
            marker = ""
        else:
            draft.paragraph(unwrapped(token.content.split("\n")))

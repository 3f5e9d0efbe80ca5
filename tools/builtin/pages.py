"""Text in the size and form that a model reads."""

import re
from typing import Annotated, Any

from pydantic import Field

from honed.tools.errors import ToolError

# Leaves room for a note within the 4,000 characters that a tool returns by default.
PAGE_CHARACTERS = 3500

Page = Annotated[int, Field(ge=1)]

_UNSEEN = {"script", "style", "template", "svg"}
_ON_ITS_OWN_LINE = re.compile(
    "address|article|aside|blockquote|br|caption|d[dlt]|details|div|figcaption|figure|footer|form|h[1-6r]|header"
    "|li|main|nav|[ou]l|option|p|pre|section|summary|table|title|tr"
)


def paged(text: str, page: int) -> str:
    """One page of the text, ending at a line or a word where it can, with a note on how to get the next."""
    pages, start = [], 0
    while len(text) - start > PAGE_CHARACTERS:
        earliest, latest = start + PAGE_CHARACTERS // 2, start + PAGE_CHARACTERS
        end = text.rfind("\n", earliest, latest) + 1 or text.rfind(" ", earliest, latest) + 1 or latest
        pages.append(text[start:end])
        start = end
    pages.append(text[start:])
    if page > len(pages):
        raise ToolError(f"There is no page {page}. The last is page {len(pages)}.")
    if len(pages) == 1:
        return text
    more = f" For more, use page={page + 1}." if page < len(pages) else ""
    return f"{pages[page - 1]}\n[Page {page} of {len(pages)}.{more}]"


def one_line(text: str, limit: int | None = None) -> str:
    """The text as one item of a list, which it cannot add items to."""
    line = " ".join(text.split())
    return line if limit is None or len(line) <= limit else f"{line[: limit - 3]}..."


def html_text(markup: bytes, charset: str | None) -> str:
    """The words of an HTML document, with a line for each block and each row of a table."""
    from bs4 import BeautifulSoup, ParserRejectedMarkup
    from bs4.element import NavigableString, Tag

    try:
        # A stack, since unclosed tags nest deeper than Python recurses.
        waiting: list[tuple[Any, bool]] = [(BeautifulSoup(markup, "html.parser", from_encoding=charset), False)]
    except ParserRejectedMarkup:
        raise ToolError("The HTML is too broken to read.") from None
    parts = []
    while waiting:
        node, preformatted = waiting.pop()
        if type(node) is str:
            parts.append(node)
        elif type(node) is NavigableString:
            parts.append(str(node) if preformatted else re.sub(r"\s+", " ", node))
        elif isinstance(node, Tag) and node.name not in _UNSEEN:
            edge = "\n" if _ON_ITS_OWN_LINE.fullmatch(node.name) else ""
            parts.append(" | " if node.name in ("td", "th") else edge)
            waiting += [(each, preformatted or node.name == "pre") for each in (edge, *reversed(node.contents))]
    lines = (one_line(line).strip("| ") for line in "".join(parts).split("\n"))
    return "\n".join(filter(None, lines))

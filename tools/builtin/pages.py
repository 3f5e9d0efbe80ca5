"""Text in the size and form that a model reads."""

from typing import Annotated

from pydantic import Field

from honed.core.errors import InputError
from honed.core.words import one_line
from honed.data.parsers.html import blocks_of, tree_of
from honed.tools.errors import ToolError

# Leaves room for a note within the 4,000 characters that a tool returns by default.
PAGE_CHARACTERS = 3500

Page = Annotated[int, Field(ge=1)]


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


def html_text(markup: bytes, charset: str | None) -> str:
    """The words of an HTML document, with a line for each block and each row of a table."""
    try:
        blocks = blocks_of(tree_of(_decoded(markup, charset)).root)
    except InputError:
        raise ToolError("The HTML is too broken to read.") from None
    lines = [line for block in blocks for line in list(map(" | ".join, block.rows)) or block.text.split("\n")]
    return "\n".join(filter(None, (one_line(line).strip("| ") for line in lines)))


def _decoded(markup: bytes, charset: str | None) -> str | bytes:
    """A header's charset overrules the page's own, unless it names none that exists."""
    try:
        return markup.decode(charset, "replace") if charset else markup
    except (LookupError, ValueError):
        return markup

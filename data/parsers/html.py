"""HTML as a list of blocks, each with what is needed to tell content from navigation."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from honed.core.errors import InputError
from honed.data.parsers.draft import Draft, check_cells

MAX_NESTING = 10_000

_TAGS = re.compile(r"</(?:p|div|span|a|li|[ou]l|b|i|em|strong|h[1-6]|td|table|pre|code)>|<(?:br ?/?|p|li)>", re.I)
_NESTS = re.compile(rb"<(/?(?:div|section|article|aside|nav|main|header|footer|blockquote|center|[dou]l|table))[\s>]")
_UNSEEN = "script, style, template, svg, iframe, noembed, noframes, annotation, annotation-xml, rp"
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = frozenset(
    (
        *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"),
        *("dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "legend", "li"),
        *("main", "menu", "nav", "ol", "option", "p", "pre", "section", "summary", "table", "td", "th", "title", "tr"),
        *("ul", *_HEADINGS),
    )
)
_MAX_SPAN = 64


@dataclass(slots=True)
class Block:
    kind: str
    """`paragraph`, `item`, `heading`, `code` or `table`."""
    text: str
    region: str = ""
    """`main`, `menu` or `margin`, if an element above it is known as one."""
    linked: int = 0
    """How many of its characters are in links."""
    level: int = 0
    rows: list[list[str]] = field(default_factory=list)

    def write(self, draft: Draft) -> str:
        if self.kind == "heading":
            return draft.heading(self.text, self.level)
        if self.kind == "table":
            return draft.table(self.rows)
        return {"item": draft.item, "code": draft.code, "paragraph": draft.paragraph}[self.kind](self.text)


def looks_like_html(text: str) -> bool:
    return bool(_TAGS.search(text))


def tree_of(markup: str | bytes) -> Any:
    """Bytes are decoded as the page declares."""
    from selectolax.lexbor import LexborHTMLParser

    # The standard's way of parsing takes time in the square of the depth.
    if len(markup) > 5 * MAX_NESTING:
        data = markup.encode(errors="replace") if isinstance(markup, str) else markup
        tags = Counter(_NESTS.findall(data.lower()))
        if sum(max(count - tags[b"/" + tag], 0) for tag, count in tags.items() if tag[:1] != b"/") > MAX_NESTING:
            raise InputError(f"Its elements are nested more than the limit of {MAX_NESTING:,} deep. Close them.")
    return LexborHTMLParser(markup, encoding=True)


def remove(root: Any, selector: str) -> None:
    for node in reversed(root.css(selector)):
        node.decompose()


def write_fragment(markup: str, draft: Draft) -> None:
    for block in blocks_of(tree_of(markup).root):
        block.write(draft)


def blocks_of(root: Any, regions: dict[int, str] | None = None) -> list[Block]:
    """`regions` names parts of the page, by their elements' `mem_id`."""
    remove(root, _UNSEEN)
    return _walk(root, regions or {}, "")


def _walk(root: Any, regions: dict[int, str], region: str) -> list[Block]:
    blocks: list[Block] = []
    pieces: list[str] = []
    # A stack, since unclosed tags nest deeper than Python recurses.
    above: list[tuple[Any, str, str, int, bool]] = []
    node, level, in_link, linked, bullet = root.first_child, 0, False, 0, False

    def flush() -> None:
        nonlocal linked, bullet
        text = " ".join("".join(pieces).split())
        if "\0" in text:
            text = "\n".join(filter(None, map(str.strip, text.split("\0"))))
        if text:
            blocks.append(Block("heading" if level else "item" if bullet else "paragraph", text, region, linked, level))
            bullet = False
        pieces.clear()
        linked = 0

    while node is not None or above:
        if node is None:
            if above[-1][1] in _BLOCKS and pieces:
                flush()
            node, tag, region, level, in_link = above.pop()
            bullet = bullet and tag != "li"
        elif (tag := node.tag) == "-text":
            pieces.append(text := node.text_content)
            if in_link:
                linked += len(text.strip())
        elif tag == "br":
            pieces.append("\0")
        elif tag in _BLOCKS:
            if pieces:
                flush()
            inner = regions.get(node.mem_id, region)
            inner = region if (region, inner) == ("menu", "margin") else inner
            if tag == "pre":
                blocks.append(Block("code", _preformatted(node), inner))
            elif tag == "table" and _holds_data(node):
                blocks += _table(node, inner)
            else:
                above.append((node, tag, region, level, in_link))
                region, level, bullet = inner, _HEADINGS.get(tag, level), bullet or tag == "li"
                node = node.first_child
                continue
        elif (child := node.first_child) is not None:
            if tag == "sup" and pieces and pieces[-1][-1:].isdigit():
                # Or ten to the sixth would read as 106.
                pieces.append("^")
            above.append((node, tag, region, level, in_link))
            in_link = in_link or (tag == "a" and "href" in node.attrs)
            node = child
            continue
        node = node.next
    flush()
    return blocks


def _preformatted(node: Any) -> str:
    for each in node.css("br"):
        each.replace_with("\n")
    for each in node.css("div"):
        each.insert_after("\n")
    return node.text()


def _holds_data(table: Any) -> bool:
    """Tables are also used to lay pages out."""
    if table.attrs.get("role") == "presentation" or len(table.css("table, h1, h2, h3")) > 1:
        return False
    if table.css_first("th") is not None:
        return True
    laid_out = table.css_first("pre") is not None or any(len(cell.text()) > 1500 for cell in table.css("td"))
    return not laid_out and len(table.css("tr")) > 1 and table.css_first("td + td") is not None


def _table(table: Any, region: str) -> list[Block]:
    rows: list[list[str]] = []
    linked = count = 0
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(table.css("tr")):
        carried = {column: each for column, each in carried.items() if number < each[0]}
        cells = {column: text for column, (_, text) in carried.items()}
        column = 0
        for cell in row.iter():
            if cell.tag not in ("td", "th"):
                continue
            inside = _walk(cell, {}, region)
            linked += sum(block.linked for block in inside)
            while column in cells:
                column += 1
            cells[column] = _one_line(inside)
            spans = cell.attributes
            if "rowspan" in spans:
                # Each row must make sense without the one above it.
                carried[column] = number + _span(spans["rowspan"], 65_534), cells[column]
            column += _span(spans.get("colspan"), _MAX_SPAN)
        check_cells(count := count + max(cells, default=-1) + 1)
        rows.append([cells.get(column, "") for column in range(max(cells, default=-1) + 1)])
    captions = [Block("paragraph", _one_line(_walk(each, {}, region)), region) for each in table.css("caption")]
    text = " ".join(cell for row in rows for cell in row if cell)
    return [block for block in (*captions, Block("table", text, region, linked, rows=rows)) if block.text]


def _one_line(blocks: Iterable[Block]) -> str:
    return " ".join(" ".join(block.text for block in blocks).split())


def _span(value: str | None, limit: int) -> int:
    return min(max(int(value), 1), limit) if value and value.isdecimal() and len(value) < 9 else 1

"""A saved web page: its content without its navigation, and what its head says about it."""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from honed.data.parsers import front_matter, headings
from honed.data.parsers.dates import date_in
from honed.data.parsers.draft import Draft
from honed.data.parsers.html import Block, blocks_of, remove, tree_of
from honed.data.parsers.reading import Reading
from honed.data.text import read_text

_CONTROLS = "a.headerlink, a.hash-link, a.permalink, .mw-editsection, .sr-only, .visually-hidden, input, select"
_MENUS = frozenset(
    (
        *("nav", "navbar", "navigation", "navheader", "navfooter", "navbox", "breadcrumb", "breadcrumbs", "search"),
        *("pagination", "sphinxsidebar", "menubar"),
    )
)
_MARGINS = frozenset(
    (
        *("header", "footer", "banner", "contentinfo", "aside", "complementary", "sidebar", "menu", "masthead"),
        *("topbar", "cookie", "cookies", "consent", "share", "social", "related", "feedback", "nav", "breadcrumb"),
    )
)
_DATES = (
    *("article:modified_time", "og:updated_time", "datemodified", "dcterms.modified", "last-modified", "last-updated"),
    *("revised", "date", "article:published_time", "datepublished", "dc.date", "dcterms.date", "dcterms.issued"),
    *("dcterms.created", "pubdate", "citation_publication_date"),
)
_SMALL_PRINT = re.compile(r"©|\bcopyright\b|all rights reserved|\bcookies\b", re.IGNORECASE)
_LONG = 200
"""A block with more characters than this outside links is prose, wherever it stands."""


def read(path: Path) -> Reading:
    data = path.read_bytes()
    if re.search(rb"(?i)<meta[^>]*charset", data[:1024]) and data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        draft, tree = Draft(), tree_of(data)
    else:
        draft, text = front_matter.opened(read_text(path))
        tree = tree_of(text)
    _describe(tree, draft)
    if tree.body is None:
        return draft.reading()
    remove(tree.body, _CONTROLS)
    blocks = blocks_of(tree.body, _regions(tree.body))
    has_main = any(block.region == "main" for block in blocks)
    blocks = _without_empty_headings([block for block in blocks if _is_content(block, has_main)]) or blocks
    first = next((index for index, block in enumerate(blocks[:50]) if block.level == 1), 0)
    clutter, spans = [], []
    for index, block in enumerate(blocks):
        written = block.write(draft)
        if written and _may_be_clutter(block, has_main, index < first, len(blocks) - index <= 3):
            clutter.append(zlib.crc32(written.encode()))
            spans.append((draft.length - len(written), draft.length))
    return replace(draft.reading(), clutter=clutter, spans=spans)


def _describe(tree: Any, draft: Draft) -> None:
    stated: dict[str, str] = {}
    lists = []
    for node in tree.css("meta[content], link[rel=canonical], time[itemprop]"):
        given = {key: (value or "").strip() for key, value in node.attributes.items()}
        name = next((given[key] for key in ("name", "property", "itemprop", "http-equiv", "rel") if key in given), "")
        stated.setdefault(name.lower(), given.get("content") or given.get("href") or given.get("datetime", ""))
        lists += [given.get("content", "")] if name.lower() in ("access", "roles") else []
    title = tree.css_first("head > title")
    draft.title = draft.title or (title.text().strip() if title else "") or stated.get("og:title", "")
    urls = (stated.get(name, "") for name in ("canonical", "og:url"))
    draft.url = draft.url or next((url for url in urls if url.startswith(("http://", "https://"))), "")
    draft.date = draft.date or next((day for name in _DATES if name in stated and (day := date_in(stated[name]))), "")
    draft.access = headings.access_in(lists, draft.access)
    draft.metadata |= headings.metadata_in({"author": stated.get("author"), "keywords": stated.get("keywords")})


def _regions(body: Any) -> dict[int, str]:
    """Which elements are the `main` content, a `menu`, or a `margin` that may hold either."""
    regions = {}
    for node in body.css("div, nav, main, header, footer, aside, ul, ol, table, form, [role]"):
        given = node.attributes
        names = {node.tag, *f"{given.get('role')} {given.get('id')} {given.get('class')}".lower().split()}
        if node.tag == "main" or given.get("role") == "main":
            regions[node.mem_id] = "main"
        elif names & _MENUS and not _is_section(node, given):
            regions[node.mem_id] = "menu" if _is_menu(node, given) else "margin"
        elif (names & _MARGINS or _named_margin(names)) and not _is_section(node, given):
            regions[node.mem_id] = "margin"
    return regions


def _named_margin(names: set[str]) -> bool:
    return any(not _MARGINS.isdisjoint(name.replace("_", "-").split("-")) for name in names if len(name) > 6)


def _is_section(node: Any, given: dict[str, str | None]) -> bool:
    """A wrapper of the whole page may be named `has-sidebar`, and a section on searching `search`."""
    if "sect" in (given.get("class") or ""):
        return True
    return node.css_first("h1, main, article") is not None and len(node.text()) > 3 * _LONG


def _is_menu(node: Any, given: dict[str, str | None]) -> bool:
    """A class or an id is not proof enough."""
    if node.tag == "nav" or given.get("role") in ("navigation", "search", "menubar"):
        return True
    links = [len(link.text(strip=True)) for link in node.css("a[href]")]
    return bool(links) and len(node.text(strip=True)) - sum(links) < max(_LONG, sum(links))


def _linky(block: Block) -> bool:
    return 2 * block.linked > len(block.text) and len(block.text) - block.linked < _LONG


def _is_content(block: Block, has_main: bool) -> bool:
    if block.level == 1 and not _linky(block):
        return True
    if block.region == "menu":
        return not _linky(block) and len(block.text) - block.linked > _LONG / 2
    if block.level == 2 and block.region == "margin":
        return True
    # Links in the main part of a page are often its whole point, as in a table of contents.
    return not (_linky(block) and (block.region == "margin" or (has_main and block.region != "main")))


def _without_empty_headings(blocks: list[Block]) -> list[Block]:
    """A margin's heading is left over once its links have gone."""
    return [
        block
        for block, below in zip(blocks, [*blocks[1:], None], strict=False)
        if block.level < 3 or block.region != "margin" or (below is not None and not below.level)
    ]


def _may_be_clutter(block: Block, has_main: bool, above_title: bool, at_end: bool) -> bool:
    if block.kind == "code" or (block.level == 1 and not _linky(block) and block.region in ("", "main")):
        return False
    if above_title or block.region in ("menu", "margin") or (has_main and block.region != "main"):
        return True
    return _linky(block) or (at_end and bool(_SMALL_PRINT.search(block.text)))

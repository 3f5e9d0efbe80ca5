"""The names that people give to a document's fields, in front matter and above the columns of exports."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from honed.data.access import combined, entries_in
from honed.data.rows import as_text

MAX_VALUE_CHARACTERS = 200
"""A longer value is prose, not something to filter by."""

# Each in order of preference.
TEXT = (
    *("text", "body", "content", "contents", "body_text", "body_html", "html_body", "body_markdown", "content_html"),
    *("content_text", "article_body", "article_text", "article_content", "page_content", "post_content", "full_text"),
    *("plain_text", "html", "markdown", "passage", "answer"),
)
ID = ("_id", "id", "doc_id", "document_id", "article_id", "page_id", "post_id", "uid", "uuid", "guid")
TITLE = ("title", "article_title", "page_title", "post_title", "headline", "subject", "question", "heading", "name")
URL = ("html_url", "canonical_url", "public_url", "web_url", "url", "article_url", "page_url", "source_url")
URL_TOO = ("permalink", "link", "href", "uri")
DATE = (
    *("updated", "updated_at", "updated_on", "last_updated", "date_updated", "updated_date", "modified", "modified_at"),
    *("last_modified", "last_modified_at", "last_modified_date", "date_modified", "modified_date", "lastmod"),
    *("edited_at", "date", "published_at", "published_on", "date_published", "published_date", "publish_date"),
    *("publication_date", "pub_date", "post_date", "created", "created_at", "created_on", "date_created"),
    *("created_date", "timestamp", "published"),
)
ACCESS = ("access", "roles", "access_list", "access_roles", "allowed_roles", "acl")

_LISTS = frozenset(("tags", "keywords", "labels", "label_names", "categories", "topics"))


@lru_cache(maxsize=4096)
def bare(heading: str) -> str:
    """`Updated At`, `updated_at` and `updatedAt` are one name."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def among(names: Iterable[str], headings: Iterable[str]) -> list[str]:
    """The headings that spell one of the names, in the order of the names."""
    headings = list(headings)
    return list(dict.fromkeys(heading for name in names for heading in headings if bare(heading) == bare(name)))


def access_in(values: Iterable[Any], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    return combined([known, *map(entries_in, values)])


def metadata_in(fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """The short values, and lists of them."""
    metadata = {}
    for key, value in fields.items():
        if isinstance(value, str) and (key in _LISTS or (value.startswith("[") and value.endswith("]"))):
            value = [part.strip(" []\"'") for part in re.split(r"[,;|]", value)]
        items = value if isinstance(value, list) else [value]
        items = [item.get("name") if isinstance(item, dict) else item for item in items]
        texts = [as_text(str(each).lower() if isinstance(each, bool) else each) for each in items if _single(each)]
        if short := [text for text in texts if 0 < len(text) <= MAX_VALUE_CHARACTERS]:
            metadata[as_text(key)] = list(dict.fromkeys(short))
    return metadata


def _single(value: Any) -> bool:
    return not isinstance(value, list | dict | bytes)

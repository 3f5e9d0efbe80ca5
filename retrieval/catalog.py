"""What is known of each document without reading it: who may see it, its date and its metadata."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.data.access import allows
from honed.data.documents import Document

Where = Mapping[str, Any]
"""For each field, the value or values that a document must have. `after` and `before` are dates, both included."""

_COMMON_VALUES = 16
_LONGEST_TITLE, _MOST_NAMESAKES = 10, 8
_WORD = re.compile(r"\w+")


def entry_for(document: Document) -> list[Any]:
    return [document.id, document.title, list(document.access), document.date, document.metadata]


class Catalog:
    def __init__(self, entries: Sequence[Sequence[Any]]) -> None:
        self.ids, self.titles, access, self._dates, self._metadata = zip(*entries, strict=True)
        lists: dict[tuple[str, ...], int] = {(): 0}
        self._access = np.array([lists.setdefault(tuple(each), len(lists)) for each in access])
        self._lists = list(lists)
        self.restricted: np.ndarray = self._access > 0
        self.dated = len(set(self._dates) - {""}) > 1
        self.visible = lru_cache(maxsize=64)(self._visible)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {doc_id: number for number, doc_id in enumerate(self.ids)}

    @cached_property
    def days(self) -> np.ndarray:
        """Each document's date as a day's number, or NaN."""
        return np.array([date.fromisoformat(each).toordinal() if each else np.nan for each in self._dates], float)

    def access_of(self, number: int) -> tuple[str, ...]:
        return self._lists[self._access[number]]

    def is_public(self, doc_id: str) -> bool:
        return doc_id in self.numbers and not self.restricted[self.numbers[doc_id]]

    def allowed(self, caller: Caller, where: Where | None) -> np.ndarray | None:
        """The documents that this caller may see and has asked for. None stands for all."""
        if not where and len(self._lists) == 1:
            return None
        mask = self.visible(caller)
        for field, wanted in (where or {}).items():
            mask = mask & self.having(field, wanted)
        return mask

    def having(self, field: str, wanted: Any, *, known: bool = True) -> np.ndarray:
        """With `known`, a field that no document has is taken for a mistake."""
        field = str(field).casefold()
        if field in ("after", "before"):
            try:
                day = date.fromisoformat(str(wanted)[:10]).toordinal()
            except ValueError:
                raise InputError(f'"{field}" must be a date such as 2026-12-31, not {wanted!r}.') from None
            return self.days >= day if field == "after" else self.days <= day
        if isinstance(wanted, Mapping):
            raise InputError(f'The filter on "{field}" must be a value, or a list of values.')
        if known and field in ("date", "title", "url") and field not in self._postings:
            raise InputError(f'"{field}" cannot be filtered by. Use id, a metadata key, after or before.')
        if known and field not in self._postings:
            raise InputError(f'No document has the field "{field}" to filter by.')
        mask = np.zeros(len(self.ids), bool)
        for value in wanted if isinstance(wanted, list | tuple | set | frozenset) else [wanted]:
            mask[self._postings.get(field, {}).get(str(value).casefold().strip("/"), [])] = True
        return mask

    def named_in(self, text: str) -> list[str]:
        """The documents whose titles stand in the text. A title of one word has to be written as a name."""
        words, found, at = _WORD.findall(text), list[str](), 0
        folded = [word.casefold() for word in words]
        while at < len(words):
            sizes = range(min(_LONGEST_TITLE, len(words) - at), words[at].islower(), -1)
            size = next((size for size in sizes if tuple(folded[at : at + size]) in self._by_title), 0)
            found += self._by_title[tuple(folded[at : at + size])] if size else ()
            at += size or 1
        return list(dict.fromkeys(found))

    @cached_property
    def _by_title(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for doc_id, title in zip(self.ids, self.titles, strict=True):
            # What follows in brackets only tells namesakes apart.
            found[tuple(word.casefold() for word in _WORD.findall(title.partition(" (")[0]))].append(doc_id)
        return {title: ids for title, ids in found.items() if title and len(ids) <= _MOST_NAMESAKES}

    @cached_property
    def kinds(self) -> list[str]:
        """The commonest of the `field=value` pairs that tell public documents apart."""
        public = ~self.restricted
        counts = {
            f"{field}={value}": int(public[numbers].sum())
            for field, values in self._postings.items()
            for value, numbers in values.items()
            if len(numbers) > 1 and "=" not in field
        }
        shared = [name for name, count in counts.items() if 1 < count < public.sum()]
        return sorted(shared, key=lambda name: (-counts[name], name))[:_COMMON_VALUES]

    @cached_property
    def _postings(self) -> dict[str, dict[str, list[int]]]:
        postings: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number, metadata in enumerate(self._metadata):
            for field, values in {**metadata, "id": [self.ids[number]]}.items():
                known = postings[field]
                for value in values:
                    known[value.casefold()].append(number)
        return dict(postings)

    def _visible(self, caller: Caller) -> np.ndarray:
        return np.array([allows(each, caller) for each in self._lists])[self._access]


def may_quote(catalog: Catalog, documents: Mapping[str, Document], ids: Sequence[str], quotes: Sequence[str]) -> bool:
    """Whether anyone may be shown these sentences: their documents are public, and still have them."""
    return all(map(catalog.is_public, ids)) and all(
        any(quote in documents[each].text for each in ids) for quote in quotes
    )

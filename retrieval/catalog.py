"""What is known of each document without reading it: who may see it, its date and its metadata."""

import json
import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.data.access import allows
from honed.data.documents import Document
from honed.retrieval.strings import Arrays, Postings, PostingsWriter, Strings, StringsWriter

Where = Mapping[str, Any]
"""For each field, the value or values that a document must have. `after` and `before` are dates, both included."""

FOLDER = "catalog"

_COMMON_VALUES = 16
_LONGEST_TITLE, _MOST_NAMESAKES = 10, 8
_WORD = re.compile(r"\w+")


class CatalogWriter:
    def __init__(self) -> None:
        self._ids, self._titles, self._values = StringsWriter(), StringsWriter(), PostingsWriter()
        self._lists: dict[tuple[str, ...], int] = {(): 0}
        self._access, self._days, self._fields = array("i"), array("d"), {"id"}

    def add(self, document: Document) -> None:
        for field, values in document.metadata.items():
            self._fields.add(field)
            for value in values if field != "id" else ():
                self._values.add(f"{field}\0{value.casefold()}", len(self._access))
        self._ids.add(document.id)
        self._titles.add(document.title)
        self._days.append(date.fromisoformat(document.date).toordinal() if document.date else np.nan)
        self._access.append(self._lists.setdefault(document.access, len(self._lists)))

    def arrays(self) -> dict[str, np.ndarray]:
        ids, entries, days = self._ids.arrays("ids"), PostingsWriter(), np.asarray(self._days)
        for access, number in self._lists.items():
            for entry in access:
                entries.add(entry, number)
        folded = [each.casefold() for each in Strings(ids, "ids")]
        return {
            **ids,
            "id_order": np.array(sorted(range(len(folded)), key=folded.__getitem__), np.int32),
            **self._titles.arrays("titles"),
            **self._values.arrays("values"),
            **StringsWriter(sorted(self._fields)).arrays("fields"),
            "days": days,
            "dated": np.array([len(np.unique(days[~np.isnan(days)])) > 1]),
            "access": np.asarray(self._access),
            **StringsWriter(map(json.dumps, self._lists)).arrays("access_lists"),
            **entries.arrays("access_entries"),
        }


class _Numbers(Mapping[str, int]):
    """Each document's number, by its id."""

    def __init__(self, ids: Strings, order: np.ndarray) -> None:
        self._ids, self._order = ids, order.data
        self.in_any_case = lru_cache(maxsize=8192)(self._in_any_case)

    def __getitem__(self, doc_id: str) -> int:
        return self.in_any_case(str(doc_id).casefold())[doc_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def _in_any_case(self, folded: str) -> dict[str, int]:
        first, found = bisect_left(self._order, folded, key=lambda number: self._ids[number].casefold()), {}
        for number in self._order[first:]:
            if (doc_id := self._ids[number]).casefold() != folded:
                break
            found[doc_id] = number
        return found


class Catalog:
    def __init__(self, arrays: Arrays) -> None:
        self.ids, self._titles, self._fields = (Strings(arrays, name) for name in ("ids", "titles", "fields"))
        self.numbers, self._values = _Numbers(self.ids, arrays["id_order"]), Postings(arrays, "values")
        self.days, self.dated = arrays["days"], bool(arrays["dated"][0])
        """Each document's date as a day's number, or NaN; and whether they differ."""
        self._access, self._lists = arrays["access"], Strings(arrays, "access_lists")
        self._entries = Postings(arrays, "access_entries")
        self.visible = lru_cache(maxsize=64)(self._visible)

    @classmethod
    def of(cls, documents: Iterable[Document]) -> Self:
        writer = CatalogWriter()
        for document in documents:
            writer.add(document)
        return cls(writer.arrays())

    @cached_property
    def restricted(self) -> np.ndarray:
        return self._access > 0

    def access_of(self, number: int) -> tuple[str, ...]:
        return tuple(json.loads(self._lists[self._access[number]]))

    def is_public(self, doc_id: str) -> bool:
        return (number := self.numbers.get(doc_id)) is not None and not self._access[number]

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
        if known and self._fields.place(field) is None:
            if field in ("date", "title", "url"):
                raise InputError(f'"{field}" cannot be filtered by. Use id, a metadata key, after or before.')
            raise InputError(f'No document has the field "{field}" to filter by.')
        mask = np.zeros(len(self.ids), bool)
        for each in wanted if isinstance(wanted, list | tuple | set | frozenset) else [wanted]:
            value = str(each).casefold().strip("/")
            if field == "id":
                mask[list(self.numbers.in_any_case(value).values())] = True
            else:
                mask[self._values.under(f"{field}\0{value}")] = True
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
        for doc_id, title in zip(self.ids, self._titles, strict=True):
            # What follows in brackets only tells namesakes apart.
            found[tuple(word.casefold() for word in _WORD.findall(title.partition(" (")[0]))].append(doc_id)
        return {title: ids for title, ids in found.items() if title and len(ids) <= _MOST_NAMESAKES}

    @cached_property
    def kinds(self) -> list[str]:
        """The commonest of the `field=value` pairs that tell public documents apart."""
        public, values = ~self.restricted, self._values
        counts = np.diff(np.r_[0, public[values.numbers].cumsum()][values.starts])
        shared = [(-counts[at], *values.keys[at].split("\0", 1)) for at in np.flatnonzero(counts > 1)]
        pairs = [(less, f"{field}={value}") for less, field, value in shared if "=" not in field]
        everywhere = -public.sum()
        return [name for less, name in sorted(pairs) if less > everywhere][:_COMMON_VALUES]

    def _visible(self, caller: Caller) -> np.ndarray:
        """There may be a list for every user, so only those that name the caller in some way are read."""
        admits = np.arange(len(self._lists)) == 0
        names = [*caller.roles, f"user:{caller.user}", f"tenant:{caller.tenant}"]
        for at in np.unique(np.concatenate([self._entries.under(name) for name in names])).tolist():
            admits[at] = allows(json.loads(self._lists[at]), caller)
        return admits[self._access]


def may_quote(catalog: Catalog, documents: Mapping[str, Document], ids: Sequence[str], quotes: Sequence[str]) -> bool:
    """Whether anyone may be shown these sentences: their documents are public, and still have them."""
    return all(map(catalog.is_public, ids)) and all(
        any(quote in documents[each].text for each in ids) for quote in quotes
    )

"""Which values of a labelled file a report may name. Columns that the program ignores are stored nowhere else."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from honed.data.details import is_about_people
from honed.data.rows import folded
from honed.experiments.report.masking import Masked
from honed.experiments.spans import redacted
from honed.retrieval.snapshot import Snapshot

_OWN_WORDS = ("roles", "tenant")
"""They are kept with the version's test rows, whatever the documents say."""


class Discretion:
    def __init__(self, rows: Sequence[Masked], snapshot: Snapshot | None) -> None:
        self._snapshot = snapshot
        self._details = next((each.details for row in rows if (each := row.record.row.originals)), None)
        shown = [(row, name, value) for row in rows for name, value in (row.labels | row.inputs).items()]
        # Every row's customer may have the same placeholder.
        replaced = {name for row, name, value in shown if is_about_people(name) and row.cells.get(name, value) != value}
        self.read = [name for name in dict.fromkeys(name for _, name, _ in shown) if name not in replaced]
        """The columns that are taken as the tables show them. The others are taken from the file."""

    def is_personal(self, heading: str) -> bool:
        """A group may be a customer."""
        return heading not in self.read and (is_about_people(heading) or heading == "group")

    def heading(self, heading: str) -> str:
        return redacted(heading)

    def names(self, heading: str, values: Sequence[str], personal: bool) -> dict[str, str]:
        """A number in the place of each value that must not be shown, so that its rows still make a slice."""
        hidden = [] if heading in self.read else [each for each in values if personal or self._tells(heading, each)]
        return {value: f"(hidden value {number})" for number, value in enumerate(hidden, start=1)}

    def _tells(self, heading: str, value: str) -> bool:
        if redacted({heading: value}) != {heading: value} or (self._details and self._details.anywhere(value, heading)):
            return True
        if not self._restricted or heading in _OWN_WORDS:
            return False
        words = re.compile(rf"(?<!\w){re.escape(folded(value))}(?!\w)")
        return bool(words.search(self._restricted)) and not words.search(self._public)

    @cached_property
    def _restricted(self) -> str:
        return "\n".join(self._texts(restricted=True))

    @cached_property
    def _public(self) -> str:
        return "\n".join(self._texts(restricted=False))

    def _texts(self, *, restricted: bool) -> Iterable[str]:
        snapshot = self._snapshot
        documents = snapshot.documents.values() if snapshot and snapshot.catalog.restricted.any() else ()
        return (folded(f"{each.title} {each.text}") for each in documents if bool(each.access) == restricted)

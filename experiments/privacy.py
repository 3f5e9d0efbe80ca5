"""Placeholders for the personal data in a program's labelled files, and finding its values again for the gate."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import dspy

from honed.bundles.code import is_own
from honed.bundles.manifest import Labelling, Manifest
from honed.core.errors import InputError
from honed.data.anonymising import RowAnonymiser
from honed.data.documents import Document
from honed.data.originals import Originals
from honed.data.rows import Row
from honed.experiments.labels import shape_of
from honed.experiments.operating.accepted import accepted_rows
from honed.retrieval.index import snapshot_of


def anonymiser_for(labelling: Labelling, documents: Mapping[str, Document] | None, rules: str) -> RowAnonymiser:
    """The rules are in every prompt, so the contacts that they give are knowledge too."""
    pages = (text for each in (documents or {}).values() for text in (each.title, each.text))
    return RowAnonymiser(chain([rules], pages), labelling.personal_data)


def files_behind(rows: Iterable[Row]) -> list[Path]:
    """The files of these rows, if any of them has placeholders."""
    rows = list(rows)
    files = {row.file for row in rows if row.file} if any(row.given_key for row in rows) else ()
    return sorted(each.resolve() for each in files)


class Recovery:
    """What the placeholders of a stored row stand for, read again from the labelled files."""

    def __init__(self, files: Sequence[Path], manifest: Manifest, program: dspy.Module) -> None:
        self._files, self._manifest, self._program = files, manifest, program

    def __call__(self, row: Row) -> Originals | None:
        if not self._needed:
            return None
        if not row.given_key:
            return Originals(self._anonymiser.details)
        # Two callers may have asked the same.
        same = [each for each in self._rows.get(row.key, ()) if each.inputs == row.inputs]
        if same := [each for each in same if each.origin == row.origin or len(same) == 1]:
            return same[0].originals
        lost = (
            f"{row.origin} has to be run with its personal data, which is not stored, and that row is no longer in "
            f"{' or '.join(map(str, self._files))}. Put it back, or compile again."
        )
        return Originals(self._anonymiser.details, lost=lost)

    @cached_property
    def _needed(self) -> bool:
        """Only a tool, a database or an access list ever gets a real value."""
        manifest = self._manifest
        acts = manifest.acting.file or manifest.database or manifest.setup.programs or is_own(manifest.program)
        if not manifest.labelling.personal_data:
            return False
        return bool(acts) or any(each.access for each in (self._documents or {}).values())

    @cached_property
    def _documents(self) -> Mapping[str, Document] | None:
        return snapshot.documents if (snapshot := snapshot_of(self._program)) else None

    @cached_property
    def _anonymiser(self) -> RowAnonymiser:
        return anonymiser_for(self._manifest.labelling, self._documents, self._manifest.rules)

    @cached_property
    def _rows(self) -> dict[str, list[Row]]:
        manifest, files, rows = self._manifest, dict[str, list[Row]](), defaultdict(list)
        shape = shape_of(manifest.program, self._program, manifest.labelling, self._documents, None)
        for path in self._files:
            try:
                files[str(path)] = replace(shape, lost_documents=True).read(path)
            except InputError:
                # It matters only once a tool is called with one of its placeholders.
                continue
        files |= accepted_rows(manifest.name, shape, [])
        for row in chain.from_iterable(self._anonymiser.files(files, shape).values()):
            rows[row.key].append(row)
        return rows

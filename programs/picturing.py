"""Showing a model the pictures behind its evidence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dspy

from honed.core.run import current_run
from honed.data.documents import Picture
from honed.models.sight import showing
from honed.models.window import window_of
from honed.programs.evidence import Evidence
from honed.retrieval.chunking import section_at
from honed.retrieval.snapshot import Snapshot
from honed.signatures.values import Citation, Hit, Passage

_TEXT_ROOM = 300
"""Tokens that pictures leave for the sentences."""


def with_photos(
    evidence: list[Evidence], hits: Sequence[Hit], count: int, snapshot: Snapshot, reader: dspy.Predict
) -> list[Evidence]:
    """A photo's name seldom looks relevant. If it is a best hit and will be seen, the model is left to judge."""
    if not count or not window_of(reader).sees:
        return evidence
    for rank, hit in enumerate(hits[:count]):
        if any(each.wordless and each.end > each.start for each in _behind(hit, snapshot)):
            source = Citation(**hit.model_dump(include=set(Passage.model_fields)), quote=hit.text)
            evidence = [*(each for each in evidence if each.passage != rank), Evidence(source, hit.text, rank, 0.0)]
    return sorted(evidence, key=lambda each: each.passage)


@contextmanager
def shown(
    evidence: Sequence[Evidence], count: int, snapshot: Snapshot, reader: dspy.Predict, question: str
) -> Iterator[None]:
    """Those of the best passages, as many as fit."""
    found: dict[str, tuple[str, bytes]] = {}
    for source in (each.source for each in evidence) if count else ():
        for picture in _behind(source, snapshot) if len(found) < count else ():
            found.setdefault(picture.key, (f"From {source.title}:", picture.pixels))
    pictures = list(found.values())[:count]
    while pictures and not _fit(pictures, reader, question):
        pictures.pop()
    with showing(pictures):
        yield


def _fit(pictures: Sequence[tuple[str, bytes]], reader: dspy.Predict, question: str) -> bool:
    with showing(pictures):
        return window_of(reader).room(context="-", question=question) >= _TEXT_ROOM


def _behind(passage: Passage, snapshot: Snapshot) -> list[Picture]:
    """The snapshot may be newer than the hit, so the caller's access is looked up again."""
    number = snapshot.catalog.numbers.get(passage.doc_id)
    if number is None or not snapshot.catalog.visible(current_run().caller)[number]:
        return []
    document = snapshot.documents.at(number)
    section = section_at(document, passage.start)
    # One with no text of its own, such as a chart, belongs to the section that it stands in.
    return [
        each
        for each in document.pictures
        if (each.start < passage.end and passage.start < each.end)
        or (each.start == each.end and section_at(document, max(each.start - 1, 0)) == section)
    ]

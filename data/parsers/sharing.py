"""Parsing files here, or in batches on a cluster's workers, which are sent their bytes."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from honed.core import cluster, settings
from honed.core.progress import task
from honed.data.parsers.folders import File
from honed.data.parsers.formats import reader_of
from honed.data.parsers.reading import Reading
from honed.data.parsers.workers import parse_here

LARGEST_SENT = 2**28
_BATCH_BYTES, _BATCH_FILES = 2**24, 2_000
_BATCHES_A_WORKER = 3

_Batch = list[tuple[int, File, bytes]]


def parse_all(files: list[File]) -> dict[File, Reading]:
    readings: dict[File, Reading] = {}
    # Sending an export's rows back takes as long as reading them.
    sent = [each for each in files if reader_of(each.path.name) != "exports" and 0 < each.stamp.size <= LARGEST_SENT]
    if sent and cluster.workers():
        with task("Reading documents", len(sent)) as advance:
            for found in cluster.spread(_on_worker, _batches(sent)):
                readings.update((sent[number], reading) for number, reading in found.items())
                advance(len(found))
    return readings | parse_here([each for each in files if each not in readings])


def _batches(files: list[File]) -> Iterator[_Batch]:
    """Each starts new parsers on its worker, so they are large, but few enough are never left to one worker."""
    most = min(sum(each.stamp.size for each in files) / (_BATCHES_A_WORKER * cluster.workers()), _BATCH_BYTES)
    batch, size = _Batch(), 0
    for number, file in enumerate(files):
        # A file that cannot be read is left to the parser here, which says why.
        with suppress(OSError):
            batch.append((number, file, file.path.read_bytes()))
        if (size := size + file.stamp.size) >= most or len(batch) >= _BATCH_FILES or file is files[-1]:
            yield batch
            batch, size = _Batch(), 0


def _on_worker(batch: _Batch) -> dict[int, Reading]:
    with tempfile.TemporaryDirectory(dir=settings.home()) as folder:
        copies = [replace(file, path=Path(folder, str(number), file.path.name)) for number, file, _ in batch]
        for copy, (_, _, content) in zip(copies, batch, strict=True):
            copy.path.parent.mkdir()
            copy.path.write_bytes(content)
        found = parse_here(copies)
    return {number: _naming(file, copy, found[copy]) for copy, (number, file, _) in zip(copies, batch, strict=True)}


def _naming(file: File, copy: File, reading: Reading) -> Reading:
    failed, *notes = (each.replace(str(copy.path), str(file.path)) for each in (reading.failed, *reading.notes))
    return replace(reading, failed=failed, notes=notes)

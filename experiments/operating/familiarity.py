"""A summary of the rows that a version was compiled on, by which an input can be called strange.

Each row is scored as if it had been left out. So a new input of the same kind is as likely to take any rank among
them as any other, whatever the score is.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import dspy
import numpy as np
import regex

from honed.bundles.bundle import Bundle
from honed.bundles.spec import Frozen
from honed.core.errors import BundleError
from honed.core.files import write_bytes
from honed.core.parts import walk
from honed.core.validation import read_stored
from honed.data.originals import texts_of
from honed.data.personal import masked
from honed.data.rows import Row, folded
from honed.data.stand_ins import PLACEHOLDER
from honed.evaluation.records import Record
from honed.models.embedded.encoders import Encoder
from honed.retrieval.index import snapshot_of

FILE, FORMAT = "familiar.json", 1
FEWEST = 20

_TAIL, _SHARED_BY = 0.05, 3
_MOST_ROWS, _MOST_EMBEDDED, _LONGEST = 20_000, 1200, 500
_ROWS_A_CENTRE, _FOLDS, _SCALE = 8, 10, 500
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_CONTEXT = ("conversation", "history", "tools", "where", "boosts")


def message_of(inputs: Mapping[str, Any]) -> str:
    return " ".join(text for text, _ in texts_of({k: v for k, v in inputs.items() if k not in _CONTEXT}))[:_LONGEST]


def label_of(outputs: Mapping[str, Any]) -> str | None:
    """An assistant's route, a router's intent, or whether a question was answered."""
    if isinstance(label := outputs.get("route", outputs.get("intent")), str):
        return label
    return ("abstained" if outputs["abstained"] else "answered") if "abstained" in outputs else None


def stems_of(text: str) -> frozenset[str]:
    """As hashes. Messages that differ only in their numbers and personal details have the same."""
    return frozenset(f"{zlib.crc32(word[:5].encode()):x}" for word in _WORD.findall(_bare(text)))


class Familiar(Frozen):
    """It holds no text, and nothing that stems from fewer than three rows."""

    format: int = FORMAT
    rows: int
    encoder: tuple[str, str] | None = None
    """Its name and revision."""
    centres: list[list[int]] = []
    """Of the clusters of the rows' vectors."""
    counts: dict[str, int] = {}
    """With no encoder: how many rows had each stem."""
    limit: float
    above: int
    """The limit's rank among the rows' own scores, from the top."""
    labels: dict[str, int]
    """What the version predicted for its test rows."""

    @classmethod
    def of(cls, texts: Iterable[str], labels: Iterable[str], encoder: Encoder | None = None) -> Self:
        rows = {stems: text for text in texts if (stems := stems_of(text))}
        summary: dict[str, Any]
        if encoder and len(rows) >= FEWEST:
            vectors = encoder.encode([_bare(text) for text in list(rows.values())[:_MOST_EMBEDDED]])
            folds = np.arange(len(vectors)) % _FOLDS
            own = [x for k in range(_FOLDS) for x in _distances(vectors[folds == k], _centres(vectors[folds != k]))]
            summary = {"encoder": (encoder.name, encoder.revision), "centres": _centres(vectors)}
        else:
            counts = Counter(stem for row in rows for stem in row)
            own = [_rarity(row, counts, len(rows) - 1, own=1) for row in rows]
            summary = {"counts": {stem: count for stem, count in sorted(counts.items()) if count >= _SHARED_BY}}
        above = math.ceil(_TAIL * len(own))
        return cls(rows=len(own), limit=sorted(own or [0])[-above], above=above, labels=Counter(labels), **summary)

    @classmethod
    def read(cls, bundle: Bundle) -> Self | None:
        if FILE not in bundle.manifest.files:
            return None
        if (found := read_stored(cls, bundle.folder / FILE, FORMAT)) is None:
            raise BundleError(f"{FILE} in {bundle.folder} is missing or from a newer Honed.")
        return found

    def strangeness(self, texts: Sequence[str]) -> list[float]:
        if not self.encoder:
            return [_rarity(stems_of(text), self.counts, self.rows) for text in texts]
        encoder = Encoder(*self.encoder)
        # One at a time, which leaves the other cores to a server's requests.
        return _distances(np.vstack([encoder.encode([_bare(text)]) for text in texts]), self.centres)


def keep_familiar(folder: Path, program: dspy.Module, rows: Sequence[Row], tested: Sequence[Record]) -> None:
    """Live turns are kept masked, so these are masked too. No encoder is fetched or paid for on this account."""
    held = [*(item for _, item in walk(program)), (snapshot := snapshot_of(program)) and snapshot.encoder]
    encoder = next((each.untuned for each in held if isinstance(each, Encoder) and each.entry.embedded), None)
    shared = sorted((row for row in rows if not row.setting.get("private")), key=lambda row: row.key)[:_MOST_ROWS]
    labels = filter(None, (label_of(each.outputs()) for each in tested))
    familiar = Familiar.of((masked(message_of(row.inputs)) for row in shared), labels, encoder)
    write_bytes(folder / FILE, familiar.model_dump_json().encode())


def _bare(text: str) -> str:
    return folded(PLACEHOLDER.sub(" ", text))


def _centres(vectors: np.ndarray) -> list[list[int]]:
    """By k-means on the sphere, begun from the first rows."""
    centres = vectors[: len(vectors) // _ROWS_A_CENTRE]
    for _ in range(6):
        members = np.eye(len(centres), dtype=np.float32)[(vectors @ centres.T).argmax(axis=1)].T
        sums = members[members.sum(axis=1) >= _SHARED_BY] @ vectors
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return np.rint(centres * _SCALE).astype(int).tolist()


def _distances(vectors: np.ndarray, centres: list[list[int]]) -> list[float]:
    return (1 - (vectors @ np.array(centres).T).max(axis=1) / _SCALE).tolist()


def _rarity(stems: frozenset[str], counts: Mapping[str, int], rows: int, own: int = 0) -> float:
    """Cubed, so that the common words of any sentence do not hide its few strange ones."""
    seen = (counts.get(stem, own) - own for stem in stems)
    return round(math.fsum(math.log((rows + 1) / (n if n >= _SHARED_BY else 1)) ** 3 for n in seen) / len(stems), 9)

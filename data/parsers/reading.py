"""What came of parsing one file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from honed.data.documents import Document


@dataclass(frozen=True)
class Reading:
    documents: Sequence[Document] = field(default_factory=list)
    """A file that is one document leaves the id, and perhaps the title, for its place in the corpus to decide."""
    rows: list[int] = field(default_factory=list)
    """In an export, each document's row."""
    notes: list[str] = field(default_factory=list)
    """What was left out of a file that was otherwise read."""
    failed: str = ""
    """Why nothing was read."""
    lasting: bool = True
    """The same bytes would give the same result, which is not so after a crash or a refused permission."""
    lacked: str = ""
    """What would have given more: `ocr`, or an index that keeps `photos`. With it, the file is read again."""
    clutter: list[int] = field(default_factory=list)
    """Hashes of a web page's blocks that are navigation if other pages have them too."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Where each of those blocks is in the text."""
    dropped: list[int] = field(default_factory=list)
    """The hashes that were found to repeat."""

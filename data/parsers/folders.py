"""Finding the files of a corpus, and what their place in it says about them."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from honed.core.errors import InputError
from honed.data.access import RULE_FILES, lists_by_file, refuse_rules_above
from honed.data.parsers import formats
from honed.data.parsers.reading import Reading
from honed.data.rows import as_text

MAX_DEPTH = 100

_PASSED_OVER = re.compile(
    r"\.|~\$|(?i:node_modules|__pycache__|__MACOSX|desktop\.ini|Thumbs\.db|\$RECYCLE\.BIN|System Volume Information)\Z"
)
_MISNAMED_RULES = re.compile(r"access(\.ya?ml\.txt| *(\(\d+\)|-? *copy)\.ya?ml)", re.IGNORECASE)
_SECRET = re.compile(
    r"(.*\.)?env|.*\.(pem|key|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519)\b.*"
    r"|(.*[._-])?(secrets?|credentials|service[_-]?account(.key)?)\.(json|ya?ml|toml|ini|cfg|conf|xml)"
    r"|(secrets|credentials|passwords)(\.txt|\.csv)?|client_secret.*\.json",
    re.IGNORECASE,
)


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int
    inode: int


@dataclass(frozen=True, eq=False)
class File:
    path: Path
    corpus: str
    """Its root's name."""
    source: str
    """Its path inside the root."""
    name: str
    """Its id, if it is one document."""
    alone: bool
    """It is itself a root."""
    stamp: Stamp
    rules: list[tuple[str, ...]]
    """The access lists that cover it."""
    photos: bool = False
    """If it is an image with no text, it is wanted all the same."""
    taken: list[tuple[str, ...]] = field(default_factory=list)
    """Those of its rules that an image has from the pages that show it."""

    @property
    def key(self) -> str:
        """All that decides its documents, apart from its bytes."""
        return f"{self.corpus}|{self.source}|{self.name}|{self.alone:d}"

    def labelled(self, reading: Reading) -> Reading:
        parts = self.source.split("/")
        folders = ["/".join(parts[:depth]) for depth in range(1, len(parts))]
        place = {"type": [formats.suffix(parts[-1]).lstrip(".")], "corpus": [self.corpus], "folder": folders}
        documents = []
        for document in reading.documents:
            doc_id, title = document.id, document.title
            if not reading.rows:
                doc_id = self.name
                title = title or (parts[-1] if document.code else re.sub(r"[-_]+", " ", Path(parts[-1]).stem))
            elif doc_id.startswith(formats.IN_FILE):
                doc_id = f"{self.name}#{doc_id.removeprefix(formats.IN_FILE)}"
            # A document's own `type` or `folder` is kept beside the file's, which filters must be able to trust.
            own = {f"own_{key}" if key in place else key: values for key, values in document.metadata.items()}
            documents.append(replace(document, id=doc_id, title=title, source=self.source, metadata=own | place))
        return replace(reading, documents=documents)


@dataclass(frozen=True)
class Listing:
    files: list[File] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    photos: bool = False


def listing(roots: list[Path], photos: bool = False) -> Listing:
    distinct = {Path(os.path.realpath(root)): root for root in roots}
    if not distinct:
        raise InputError("The corpus names no folder or file.")
    found = Listing(photos=photos)
    for real, root in distinct.items():
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        if outer := next((distinct[parent] for parent in real.parents if parent in distinct), None):
            raise InputError(f"{root} is inside {outer}, and both are given as the corpus. Keep {outer} only.")
        named = Path(os.path.normpath(root.absolute()))
        corpus = as_text(named.parent.name if named.name == "corpus.jsonl" else named.name)
        before = len(found.files)
        if root.is_dir():
            _folder(root, corpus, f"{corpus}/" if len(distinct) > 1 else "", found)
        else:
            _single(root, corpus, found)
        # The rules beside a file apply to it. Those beside a link's target would not.
        applied = None if root.is_dir() else root.parent.resolve()
        for rule_file in (each for folder in real.parents if folder != applied for each in _rule_files(folder)):
            inside = real.relative_to(rule_file.parent)
            refuse_rules_above(
                rule_file,
                [(inside / each.source if root.is_dir() else inside).as_posix() for each in found.files[before:]],
            )
    return found


def _single(path: Path, corpus: str, found: Listing) -> None:
    if _SECRET.fullmatch(path.name) or path.name.startswith(".env"):
        raise InputError(f"{path} is a kind of file that holds secrets, and is never indexed.")
    rules: list[tuple[str, ...]] = []
    if _rule_files(path.parent):
        beside = _Walk(path.parent)
        rule_files = [name for name in beside.rule_files if "/" not in name]
        rules = lists_by_file(path.parent, list({*beside.stamps, path.name}), rule_files).get(path.name, [])
    name = as_text(path.name)
    found.files.append(File(path, corpus, name, name, True, _stamp(path.stat()), rules, found.photos))


def _folder(root: Path, corpus: str, prefix: str, found: Listing) -> None:
    walk = _Walk(root)
    rules = lists_by_file(root, list(walk.stamps), walk.rule_files)
    for inside, stamp in sorted(walk.stamps.items()):
        name, target = inside.rpartition("/")[2], walk.links.get(inside, inside)
        if target not in walk.stamps and formats.is_document(name):
            walk.refused.append((inside, "It is a link to something outside the corpus. Copy the file in."))
        elif _SECRET.fullmatch(name) or _SECRET.fullmatch(target.rpartition("/")[2]):
            walk.refused.append((inside, "Files of this name usually hold secrets. Rename it if it does not."))
        elif not formats.is_document(name) or _is_icon(root, inside, stamp):
            found.ignored[formats.suffix(name) or "(none)"] += 1
        else:
            # A link must not open what the rules close under the file's own name.
            lists = rules.get(inside, []) + (rules.get(target, []) if target != inside else [])
            source = as_text(inside)
            found.files.append(File(root / inside, corpus, source, prefix + source, False, stamp, lists, found.photos))
    found.refused.extend((prefix + as_text(inside), reason) for inside, reason in walk.refused)


def _is_icon(root: Path, inside: str, stamp: Stamp) -> bool:
    if formats.reader_of(inside.rpartition("/")[2]) != "image":
        return False
    from honed.data.parsers.pictures import is_icon

    return is_icon(root / inside, stamp.size, inside)


def _rule_files(folder: Path) -> list[Path]:
    """Misnamed ones too."""
    try:
        names = sorted(each.name for each in folder.iterdir())
    except OSError:
        names = [name for name in RULE_FILES if os.path.lexists(folder / name)]
    return [folder / name for name in names if name.lower() in RULE_FILES or _MISNAMED_RULES.fullmatch(name)]


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class _Walk:
    """Every file below a root that is not passed over, by its path inside it."""

    def __init__(self, root: Path) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.links: dict[str, str] = {}
        self.rule_files: list[str] = []
        self.refused: list[tuple[str, str]] = []
        self._real = os.path.realpath(root).rstrip(os.sep) + os.sep
        self._visit(str(root), "")

    def _visit(self, folder: str, inside: str) -> None:
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            self.refused.append((inside or ".", f"It cannot be opened ({error.strerror}). Check its permissions."))
            return
        if "honed-index.json" in entries or {"index.json", "chunks.npy"} <= entries.keys():
            return
        for name, entry in entries.items():
            if name.lower() in RULE_FILES:
                self.rule_files.append(inside + name)
            elif _MISNAMED_RULES.fullmatch(name):
                raise InputError(
                    f"{entry.path} looks like access rules, and would restrict nothing. Name it access.yaml."
                )
            elif not _PASSED_OVER.match(name):
                try:
                    self._add(entry, inside + name)
                except OSError as error:
                    self.refused.append((inside + name, f"It cannot be opened ({error.strerror}). Check it."))

    def _add(self, entry: os.DirEntry[str], inside: str) -> None:
        if entry.is_symlink():
            real = os.path.realpath(entry.path)
            target = real.removeprefix(self._real).replace(os.sep, "/")
            if not entry.is_dir():
                self.links[inside] = target
                self.stamps[inside] = _stamp(entry.stat(follow_symlinks=entry.is_file()))
            # A folder inside the root is read under its own name.
            elif not (real + os.sep).startswith(self._real):
                self.refused.append((inside, "It is a link to a folder outside the corpus. Add that to the corpus."))
        elif entry.is_file():
            self.stamps[inside] = _stamp(entry.stat())
        elif entry.is_dir() and inside.count("/") < MAX_DEPTH:
            self._visit(entry.path, inside + "/")
        elif entry.is_dir():
            self.refused.append((inside, f"It is more than the limit of {MAX_DEPTH} folders deep. Move it up."))

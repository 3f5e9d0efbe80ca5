"""Which reader takes which file."""

import warnings
from importlib import import_module
from pathlib import Path

from honed.core.errors import InputError, describe
from honed.data.parsers.reading import Reading
from honed.data.text import check_file

IN_FILE = "\0"
"""Opens the id of a row that has none of its own, in place of the file's name."""

MAX_TEXT_BYTES = 100 * 2**20
"""For one document of text or markup. Exports, PDF and Office files have the limit of any file."""
MAX_JSONL_BYTES = 16 * 2**30
"""It is read a line at a time."""

_SUFFIXES = {
    "pdf": "pdf",
    "image": "png jpg jpeg tif tiff webp",
    "word": "docx",
    "slides": "pptx",
    "grids": "xlsx xlsm",
    "exports": "csv tsv json jsonl ndjson parquet",
    "web": "html htm xhtml",
    "xml": "xml dita rss atom",
    "markdown": "md markdown mdx",
    "plain": "txt text rst adoc asciidoc org tex",
    "code": "py pyi js jsx mjs cjs ts tsx vue svelte java kt scala groovy go rs c h cc cpp cxx hpp cs swift m rb php "
    "pl lua r jl dart ex exs erl hs clj sh bash zsh ps1 bat sql proto graphql tf yaml yml toml ini cfg",
}
_READERS = {f".{each}": reader for reader, suffixes in _SUFFIXES.items() for each in suffixes.split()}
_BY_NAME = dict.fromkeys(("readme", "license", "changelog", "notice", "faq"), "plain")
_BY_NAME |= dict.fromkeys(("makefile", "dockerfile"), "code")
# Documents all the same, so each is named rather than counted among the pictures.
_SAVE_AS = dict.fromkeys((".doc", ".docm", ".odt", ".rtf", ".pages"), "DOCX")
_SAVE_AS |= dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "XLSX")
_SAVE_AS |= dict.fromkeys((".ppt", ".pptm", ".odp"), "PPTX") | dict.fromkeys((".epub", ".eml", ".msg", ".mht"), "PDF")


def suffix(name: str) -> str:
    stem, dot, last = name.rpartition(".")
    return dot + last.lower() if stem else ""


def reader_of(name: str) -> str:
    return _READERS.get(suffix(name)) or _BY_NAME.get(name.lower(), "")


def is_document(name: str) -> bool:
    return bool(reader_of(name) or suffix(name) in _SAVE_AS) and not name.endswith(".min.js")


def parse(path: Path, alone: bool, photos: bool = False) -> Reading:
    """The file's documents, or why it has none. `alone` says that the file was named as a corpus.

    With `photos`, an image with no text is a document too.
    """
    try:
        reading = _read(path, alone, photos)
    except InputError as error:
        return Reading(failed=str(error))
    except (PermissionError, FileNotFoundError) as error:
        return Reading(failed=f"It cannot be opened ({error.strerror}). Check its permissions.", lasting=False)
    except RecursionError:
        return Reading(failed="It is nested too deeply to read. Save it again, or remove it.")
    except Exception as error:
        # Parsers raise what they like on a damaged file.
        problem = f"It is damaged, or not what its name says ({describe(error)[:200]}). Save it again."
        return Reading(failed=problem, lasting=not isinstance(error, MemoryError | ImportError | OSError))
    if reading.rows or reading.lacked == "photos" or any(document.text for document in reading.documents):
        return reading
    return Reading(
        failed=" ".join(reading.notes) or "It holds no text. Fill it in or delete it.", lacked=reading.lacked
    )


def _read(path: Path, alone: bool, photos: bool) -> Reading:
    check_file(path, MAX_JSONL_BYTES if suffix(path.name) in (".jsonl", ".ndjson") else None)
    reader, size = reader_of(path.name), path.stat().st_size
    if not reader:
        raise InputError(f"This kind of file is not read. Save it as {_SAVE_AS.get(suffix(path.name), 'PDF or text')}.")
    if size > MAX_TEXT_BYTES and reader in ("web", "xml", "markdown", "plain", "code"):
        raise InputError(f"It is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB for one text. Split it.")
    if not size:
        return Reading()
    module = import_module(f"honed.data.parsers.{reader}")
    with warnings.catch_warnings(action="ignore"):
        return module.read(path, *{"exports": [alone], "image": [photos]}.get(reader, []))

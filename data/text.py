"""Finding and reading a user's text file."""

from pathlib import Path, PureWindowsPath

import charset_normalizer

from honed.core.errors import InputError

MAX_FILE_BYTES = 2**30
CURLY_QUOTES = "“”„\u2018\u2019\u201a"
"""What a word processor makes of straight ones: three double, then three single."""

# What editors and spreadsheets write. With every code page allowed, short files are often misread.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Lets a short file be full of accents and symbols. Cyrillic or Japanese read as Windows-1252 is still far past it.
_ODDNESS = 0.6


def check_file(path: Path, limit: int | None = None) -> None:
    limit = limit or MAX_FILE_BYTES
    if not path.is_file():
        raise InputError(f"{path} is a folder, and a file is needed." if path.is_dir() else f"{path} does not exist.")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**30} GB for one file. Split it.")


def read_text(path: Path) -> str:
    """The file's text, with every line ending as a newline."""
    check_file(path)
    matches = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=_ODDNESS)
    # The library ranks by how usual the letters are, which puts rare Chinese characters below their own mojibake.
    match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def path_from(folder: Path, written: Path | str) -> Path:
    """A path in a file of settings, which may have been written on Windows."""
    if any(character < " " for character in str(written)):
        mend = 'In double quotes a backslash is an escape, so write it with "/".'
        raise InputError(f"The path {str(written)!r} has a control character in it. {mend}")
    path = Path(str(written).replace("\\", "/")).expanduser()
    if PureWindowsPath(written).drive.endswith(":") and not (path.is_absolute() or (folder / path).exists()):
        raise InputError(f"{written} is a path on a Windows drive. Write it relative to the file that names it.")
    return folder / path

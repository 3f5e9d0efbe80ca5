"""The files and hosts that a user points a tool at."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from honed.core.errors import InputError
from honed.tools.errors import ToolError

PRIVATE, SHARED = 0o600, 0o666


@contextmanager
def using(what: str) -> Iterator[None]:
    """Report a failure of the file system without its paths, which are not for a model or its user to see."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{what} cannot be used: {error.strerror or type(error).__name__}.") from None


def replace_file(path: Path, data: bytes, mode: int) -> None:
    """Write so that a reader sees all of the old file or all of the new. `mode` is for a file that is new."""
    exists = path.exists()
    # A rename would go through even where the file is marked read-only.
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        draft.touch(PRIVATE if exists else mode, exist_ok=False)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def server_address(url: str, schemes: tuple[str, ...], advice: str) -> SplitResult:
    """The parts of a URL that names a host and holds no login. The error leaves it out, in case it does."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        usable = False
    if not usable or any(each.isspace() or each in "*?#," for each in url):
        raise InputError(advice)
    return parts

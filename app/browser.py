"""Opening a page where there is a browser."""

import os
import shutil
import subprocess
import sys

import typer


def browse(place: str) -> None:
    """It says nothing where there is none, since the caller has printed the place."""
    if sys.platform in ("darwin", "win32"):
        typer.launch(place)
    # With no display, xdg-open would start a text browser on this terminal.
    elif any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))) and (opener := shutil.which("xdg-open")):
        quiet = subprocess.DEVNULL
        subprocess.Popen([opener, place], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

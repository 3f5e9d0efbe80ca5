"""Opening an image that may come from anywhere, and making it small enough to keep or send."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from honed.core.errors import InputError

MAX_PIXELS = 100_000_000
KEPT_PIXELS, KEPT_SIDE = 1_150_000, 1568
"""What an index keeps and a model is sent. Providers scale anything larger down themselves."""

TOO_LARGE = f"It has more than the limit of {MAX_PIXELS // 10**6} million pixels. Save it smaller."
UNKNOWN = "It is damaged, or not a PNG, JPEG, TIFF or WebP image. Save it as one."

# Pillow knows dozens more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP")


def opened(source: Path | IO[bytes]) -> Image.Image:
    """With only its header read."""
    with _decoding(), warnings.catch_warnings(action="ignore"):
        return Image.open(source, formats=_FORMATS)


@contextmanager
def _decoding() -> Iterator[None]:
    """Pillow raises what it likes on a damaged image. Only an error with a number is about the file system."""
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(TOO_LARGE) from None
    except UnidentifiedImageError:
        raise InputError(UNKNOWN) from None
    except Exception as error:
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError("It is damaged, or cut short. Save it again.") from None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(TOO_LARGE)


@_decoding()
def upright(image: Image.Image, pixels: int) -> Image.Image:
    """The current frame in RGB as a viewer would show it, with at most about this many pixels."""
    check_size(*image.size)
    across, down = (float(each) for each in image.info.get("dpi", (0, 0)))
    # A fax's pixels are twice as high as they are wide.
    stretch = across / down if down > 0 and 1.5 < across / down < 2.5 else 1
    image.draft("RGB", _within(image.width, image.height, pixels))
    image.load()
    image = _opaque(ImageOps.exif_transpose(image))
    return _resized(image, _within(image.width, image.height * stretch, pixels)).convert("RGB")


def shrunk(image: Image.Image, pixels: int, side: float = math.inf) -> Image.Image:
    return _resized(image, _within(image.width, image.height, pixels, side))


def kept(image: Image.Image) -> bytes:
    """As a JPEG of the size that a model takes, with no metadata."""
    written = io.BytesIO()
    shrunk(image, KEPT_PIXELS, KEPT_SIDE).save(written, "JPEG", quality=80, comment=b"")
    return written.getvalue()


@_decoding()
def sendable(data: bytes) -> tuple[str, bytes]:
    """A media type and an image that every provider takes. One with EXIF is rewritten, as that may say where it was."""
    with opened(io.BytesIO(data)) as image:
        small = _within(*image.size, KEPT_PIXELS, KEPT_SIDE) == image.size and len(data) < 2**20
        if small and image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L") and not _annotated(image):
            return f"image/{image.format.lower()}", data
        return "image/jpeg", kept(upright(image, KEPT_PIXELS))


def _annotated(image: Image.Image) -> bool:
    # A PNG may have its EXIF after its pixels.
    image.load()
    return any(not str(key).startswith("jfif") and key != "dpi" for key in image.info)


def _within(width: float, height: float, pixels: int, side: float = math.inf) -> tuple[int, int]:
    scale = min(1, math.sqrt(pixels / (width * height)), side / max(width, height))
    return max(int(width * scale), 1), max(int(height * scale), 1)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image if size == image.size else image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def _opaque(image: Image.Image) -> Image.Image:
    """In grey or RGB. What is transparent is laid on white, or on black if the rest is white."""
    if image.mode.startswith(("I", "F")):
        # Converting would clip all but the darkest 256 levels.
        image = image.convert("F")
        top = float(np.asarray(image).max()) or 1.0
        return image.point(lambda level: level * (255 / top)).convert("L")
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    light = ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
    ground = Image.new("RGB", image.size, "black" if light else "white")
    ground.paste(image, mask=alpha)
    return ground

"""A module's `dspy.Image` inputs: paths in a labelled file, and nothing but pixels from a client.

A row holds an image's path and checksum, so that what is stored of the row has no pixels.
"""

import base64
import binascii
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import dspy
from pydantic import BeforeValidator, WithJsonSchema

from honed.core import settings
from honed.core.errors import InputError
from honed.core.files import checksum
from honed.data.rows import text_in, texts_in
from honed.data.tables import Line

_FILE, _CHECKSUM = "image_file", "sha256"
_INLINE = re.compile(r"data:image/[\w.+-]+;base64,")


def holds_images(kind: Any) -> bool:
    """An image, a list of them, or either or None."""
    return kind is dspy.Image or (get_origin(kind) is not dict and any(map(holds_images, get_args(kind))))


def takes_images(signature: Any) -> bool:
    return any(dspy.Image.extract_custom_type_from_annotation(each.annotation) for each in signature.fields.values())


def image_cell(line: Line, column: str, kind: Any) -> Any:
    """Paths are relative to the labelled file."""

    def reference(given: str) -> dict[str, str]:
        from honed.data import images

        if re.match(r"data:|\w+://", given):
            raise line.error(f'"{column}" must be the path of an image file. Save the image, and name its file.')
        path = Path(os.path.normpath((line.path or Path("-")).absolute().parent / given.replace("\\", "/")))
        try:
            with images.opened(path) as image:
                images.check_size(*image.size)
        except InputError as error:
            raise line.error(f'"{column}" is {given[:200]}. {error}') from None
        except OSError as error:
            raise line.error(f'"{column}": {str(path)[:300]} cannot be opened ({error.strerror}).') from None
        # Named from the project, so that the project can be moved.
        named = path.relative_to(_project()) if path.is_relative_to(_project()) else path
        return {_FILE: named.as_posix(), _CHECKSUM: checksum(path)}

    if not _is_list(kind):
        return reference(text_in(line, column))
    return [
        reference(part.strip()) for cell in texts_in(line, column) for part in re.split(r"[;|\n]", cell) if part.strip()
    ]


def checksums_in(inputs: Mapping[str, Any]) -> list[str]:
    values = (each for value in inputs.values() for each in (value if isinstance(value, list) else [value]))
    return [each[_CHECKSUM] for each in values if _is_reference(each)]


def loaded(value: Any) -> Any:
    """What a row holds for an input, as the module takes it."""
    if isinstance(value, list):
        return list(map(loaded, value))
    if not _is_reference(value):
        return value
    path = _project() / value[_FILE]
    if not path.is_file() or checksum(path) != value[_CHECKSUM]:
        raise InputError(f"{path} is gone or has changed since its row was read. Put it back, or compile again.")
    try:
        return _image(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def inline_only(kind: Any) -> Any:
    """The type for an input that comes from a client, who may not name a file or a URL."""

    def checked(given: Any) -> Any:
        if given is None or isinstance(given, list):
            return given and list(map(checked, given))
        text = given.get("url") if isinstance(given, dict) else given
        if not isinstance(text, str) or not (opening := _INLINE.match(text)):
            raise ValueError('An image is sent as "data:image/png;base64,...". No file or URL is read.')
        try:
            # With anything else between them, pixels would not be told from text where a turn is kept.
            return _image(base64.b64decode(re.sub(r"[\r\n]", "", text[opening.end() :]), validate=True))
        except (InputError, binascii.Error) as error:
            raise ValueError(str(error)) from None

    one = {"type": "string", "pattern": f"^{_INLINE.pattern}", "description": "An image, as a data URL."}
    schema: Any = {"type": "array", "items": one} if _is_list(kind) else one
    return Annotated[kind, BeforeValidator(checked), WithJsonSchema(schema)]


def _image(data: bytes) -> dspy.Image:
    from honed.data.images import sendable

    media_type, small = sendable(data)
    return dspy.Image(f"data:{media_type};base64,{base64.b64encode(small).decode()}")


def _is_list(kind: Any) -> bool:
    return get_origin(kind) is list or any(map(_is_list, get_args(kind)))


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {_FILE, _CHECKSUM}


def _project() -> Path:
    return settings.home().parent

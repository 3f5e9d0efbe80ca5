"""Which images reach which model. Every request passes here before it is sent."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

import dspy
from dspy import lm15

from honed.core.errors import InputError
from honed.models.entry import ModelEntry
from honed.models.errors import ModelError
from honed.models.finder import Finder
from honed.models.media import image_part, images_in, media_in, with_images


class Model(Protocol):
    entry: ModelEntry
    finder: Finder | None

    @property
    def engine(self) -> Any: ...


class InlineLM(dspy.LM):
    """Refuses media that a prompt only names.

    DSPy would read the file before any engine has the request. A module that sets an adapter of its own passes by
    `unmarked`, so there such a part can come of a client's text.
    """

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        _refuse_named(prompt or options.get("request"))
        return super().__call__(prompt, **options)

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        _refuse_named(prompt or options.get("request"))
        return await super().acall(prompt, **options)


def showing(pictures: Sequence[tuple[str, bytes]]) -> AbstractContextManager[None]:
    """Inside this block, a model that may see is also shown these JPEGs, each after its caption. Others get the text.

    They are no input of any predictor, so they come into no demo and no trace.
    """
    return dspy.context(honed_pictures=tuple(pictures))


def may_see(model: Model) -> bool:
    return _accepts_images(model) and not _veiled(model)


def with_shown(request: lm15.Request, model: Model) -> lm15.Request:
    pictures, last = dspy.settings.get("honed_pictures"), request.messages[-1]
    if not pictures or last.role != "user" or not may_see(model):
        return request
    parts = [part for caption, data in pictures for part in (lm15.TextPart(caption), image_part("image/jpeg", data))]
    return replace(request, messages=(*request.messages[:-1], replace(last, parts=(*parts, *last.parts))))


def admitted(request: lm15.Request, model: Model) -> lm15.Request:
    """The request with its own images made small, and those that are being shown."""
    name, media = model.entry.name, media_in(request)
    if images_in(request) and not _accepts_images(model):
        mend = "" if model.entry.embedded else ", or if it can, add vision: true to its entry"
        raise ModelError(f"The prompt has an image, and {name} is not known to see. Choose a model that can{mend}.")
    if media and _veiled(model):
        raise ModelError(
            f"Personal data is hidden from {name}, and cannot be hidden in an image. To send images all the same, add "
            "vision: always to its entry."
        )
    return with_shown(with_images(request, _small), model)


def _refuse_named(prompt: Any) -> None:
    if isinstance(prompt, lm15.Request) and any(part.data is None for part in media_in(prompt)):
        raise ModelError(
            "The prompt names a file or a URL, which is never read or fetched. Give its content, as "
            "dspy.Image.from_path does."
        )


def _accepts_images(model: Model) -> bool:
    if model.entry.embedded or model.entry.vision is not None:
        return bool(model.entry.vision)
    return getattr(model.engine, "sees", False)


def _veiled(model: Model) -> bool:
    return bool(model.finder) and not model.entry.embedded and model.entry.vision != "always"


def _small(part: lm15.ImagePart) -> lm15.ImagePart:
    from honed.data.images import sendable

    try:
        return replace(image_part(*sendable(part.bytes)), detail=part.detail)
    except InputError as error:
        raise ModelError(f"An image in the prompt cannot be sent. {error}") from None

"""A model that embeds pictures and texts in one space, such as CLIP or SigLIP, run by sentence-transformers."""

import io
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from honed.core.errors import describe
from honed.models.embedded import devices
from honed.models.embedded.store import fetched, require_safetensors
from honed.models.entry import locate
from honed.models.errors import ModelUnavailable

_BATCH = 8
# Its tokenizer cannot be used by two threads at once.
_lock = threading.Lock()


class ImageModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """A hub id, or a folder."""
    revision: str

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """On the CPU, so that a process which only searches takes none of a GPU's memory."""
        return self._encode(list(texts), "cpu", _BATCH)

    def encode_pictures(self, pictures: Sequence[bytes]) -> np.ndarray:
        from honed.data.images import opened
        from honed.models.embedded.originals import halving

        items = [opened(io.BytesIO(each)) for each in pictures]
        return devices.on_gpu_or_cpu(
            self.name,
            lambda device: halving(partial(self._encode, items, device), _BATCH),
            lambda: self._encode(items, "cpu", _BATCH),
        )

    def _encode(self, items: list[Any], device: str, batch: int) -> np.ndarray:
        with _lock:
            model = _loaded(self.name, self.revision, device)
            vectors = model.encode(items, batch_size=batch, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)


def image_model(name: str | None) -> ImageModel | None:
    """At its current revision. It is loaded now, so that a wrong name is found before any document is read."""
    if name is None or name == "none":
        return None
    name = locate(name.removeprefix("local/"), Path())
    model = ImageModel(name=name, revision=fetched(name, None)[1])
    with _lock:
        _loaded(model.name, model.revision, "cpu")
    return model


@lru_cache(maxsize=3)
def _loaded(name: str, revision: str, device: str) -> Any:
    folder = fetched(name, revision)[0]
    require_safetensors(name, folder)
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = SentenceTransformer(str(folder), device=device, model_kwargs={"use_safetensors": True})
    except Exception as error:
        mend = " It may need: pip install sentencepiece" * isinstance(error, ImportError)
        raise ModelUnavailable(f"{name} could not be loaded ({describe(error)[:200]}).{mend}") from error
    if not {"text", "image"} <= set(model.modalities):
        raise ModelUnavailable(f"{name} does not embed both pictures and texts. Name a CLIP or SigLIP model.")
    if (config := model[0].config).model_type.startswith("siglip"):
        # SigLIP reads a text's meaning at its last position, so one that is not padded to the full length is noise.
        length = config.text_config.max_position_embeddings
        model[0].processing_kwargs["text"] = {"padding": "max_length", "max_length": length, "truncation": True}
    return model

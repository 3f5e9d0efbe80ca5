"""The lines of text in an image, read by rapidocr with the models in its wheel."""

import math
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from honed.core.settings import cores

MISSING = "To read it, install OCR: pip install 'rapidocr>=3.10.1,<3.11'"
THREADS = "HONED_OCR_THREADS"
"""The variable by which a process that reads documents is told its share of the cores."""

after_page: list[Callable[[], None]] = []

# Lines are found as well in a smaller copy, in a fraction of the time. They are then read from the full image.
_FOUND_PIXELS, _FOUND_WIDTH = 1_400_000, 1000
_SURE, _LEVEL = 0.6, 0.3
_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
}
_lock = threading.Lock()


@dataclass(frozen=True)
class Line:
    """In pixels of the image once it is upright and level."""

    text: str
    left: float
    right: float
    middle: float
    height: float
    turned: bool
    """It runs across the others."""


def installed() -> bool:
    return find_spec("rapidocr") is not None


def read(image: Image.Image) -> tuple[list[Line], Image.Image]:
    """The lines of an RGB image, and the image as they were read from it: upright and level."""
    with _lock:
        lines, level = [], image
        if len(quads := _found(image)):
            # Lines that lie askew or on their side are found with loose edges, and run into the next column.
            if abs(degrees := _tilt(image, quads)) > _LEVEL:
                level = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
                quads = _found(level)
            lines = _lines(level, quads) if len(quads) else []
    for tell in after_page:
        tell()
    return lines, level if lines else image


@cache
def _engine() -> Any:
    import rapidocr

    # With no path, rapidocr would download a model that it finds missing or changed.
    folder = Path(rapidocr.__file__).with_name("models")
    settings = {f"{step}.model_path": str(folder / name) for step, name in _MODELS.items()} | {
        "Global.log_level": "critical",
        "Global.use_preprocess_img": False,
        "Det.limit_side_len": 32,
        # A batch is padded to its longest line, which costs a CPU more than it saves.
        "Rec.rec_batch_num": 1,
        "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        "EngineConfig.onnxruntime.intra_op_num_threads": int(os.environ.get(THREADS) or cores()),
    }
    return rapidocr.RapidOCR(params=settings)


def _found(image: Image.Image) -> np.ndarray:
    """Each line's corners, clockwise from the top left."""
    # A long screenshot has many pixels, and no larger letters for that.
    scale = min(1, max(math.sqrt(_FOUND_PIXELS / math.prod(image.size)), _FOUND_WIDTH / min(image.size)))
    small = image.resize([max(round(side * scale), 32) for side in image.size])
    boxes = _engine()(small, use_det=True, use_cls=False, use_rec=False).boxes
    return np.empty((0, 4, 2)) if boxes is None else (boxes * np.divide(image.size, small.size)).astype(np.float32)


def _sides(quads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.norm(quads[:, 1] - quads[:, 0], axis=1), np.linalg.norm(quads[:, 3] - quads[:, 0], axis=1)


def _recognised(crops: list[np.ndarray]) -> list[tuple[str, float]]:
    result = _engine().recognize_txt(crops)
    return [(text.strip(), score) for text, score in zip(result.txts, result.scores, strict=True)]


def _crops(image: Image.Image, quads: np.ndarray) -> list[np.ndarray]:
    """A tall one is turned to the left."""
    return _engine().crop_text_regions(np.ascontiguousarray(np.asarray(image)[:, :, ::-1]), quads)


def _tilt(image: Image.Image, quads: np.ndarray) -> float:
    """The degrees by which to turn it to the left. Which way is up shows in how well a few lines read."""
    widths, heights = _sides(quads)
    sideways = heights[heights > 2 * widths].sum() > widths[widths > 2 * heights].sum()
    longest = quads[np.argsort(-(heights / widths if sideways else widths / heights))[:15]]
    crops = [crop[:, : 8 * len(crop)] for crop in _crops(image, longest[:3])]
    as_is, flipped = (sum(score for _, score in _recognised([np.rot90(c, k) for c in crops])) for k in (0, 2))
    along = longest[:, 3 if sideways else 1] - longest[:, 0]
    return float(np.degrees(np.median(np.arctan2(along[:, 1], along[:, 0])))) + 180 * (
        flipped > as_is + 0.05 * len(crops)
    )


def _lines(image: Image.Image, quads: np.ndarray) -> list[Line]:
    (widths, heights), crops = _sides(quads), _crops(image, quads)
    # A lone digit is also higher than it is wide, and rapidocr has laid it on its side.
    narrow = (heights >= 1.5 * widths) & (heights < 2.5 * np.median(heights))
    across = (heights >= 1.5 * widths) & ~narrow
    crops = [
        np.rot90(crop, -1) if lone and crop.shape[1] > len(crop) else crop
        for crop, lone in zip(crops, narrow, strict=True)
    ]
    texts = _recognised(crops)
    for at in np.flatnonzero(across):
        texts[at] = max(texts[at], *_recognised([np.rot90(crops[at], 2)]), key=lambda each: each[1])
    centres = quads.mean(axis=1)
    lines = []
    for (text, score), (x, y), width, height, turned in zip(texts, centres, widths, heights, across, strict=True):
        if text and score >= _SURE:
            x, y, width, height = map(float, (y, x, height, width) if turned else (x, y, width, height))
            lines.append(Line(text, x - width / 2, x + width / 2, y, height, bool(turned)))
    return lines

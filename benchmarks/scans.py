"""OCR on pages rendered from text PDFs, clean and degraded, beside rapidocr on its own."""

import io
import itertools
import os
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pypdfium2
from PIL import Image, ImageFilter

from honed.data.parsers import formats, ocr

from harness import start

DEV = [("latex-two-column", 1), ("google-doc", 1)]
TEST = [("dpr-paper", 2)]


def degraded(image):
    """As from a poor scanner: 130 dots an inch, askew, blurred, grey, noisy and compressed."""
    image = image.convert("L").rotate(2, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    image = image.resize([round(0.65 * side) for side in image.size]).filter(ImageFilter.GaussianBlur(0.6))
    noisy = 30 + 0.8 * np.asarray(image) + np.random.default_rng(0).normal(0, 10, image.size[::-1])
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(written := io.BytesIO(), "JPEG", quality=40)
    return Image.open(written)


FORMS = {
    "clean": lambda image: image,
    "degraded": degraded,
    "on its side": lambda image: image.rotate(-90, expand=True),
}


def text_of(path):
    return formats.parse(Path(path), alone=True).documents[0].text


def found(truth, text):
    """Words, and pairs of neighbouring words, which are lost when the order is wrong: those read, and all."""
    wanted, got = (re.findall(r"\w+", each.casefold()) for each in (truth, text))
    words = (Counter(wanted) & Counter(got)).total()
    pairs = (Counter(itertools.pairwise(wanted)) & Counter(itertools.pairwise(got))).total()
    return np.array([words, pairs, len(wanted)])


def measure(data, pages, rival):
    import rapidocr

    os.environ[ocr.THREADS] = "1"
    bare = rapidocr.RapidOCR(params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1})
    readers = {"Honed": text_of, **({"rapidocr": lambda path: " ".join(bare(path).txts)} if rival else {})}
    totals = {(form, name): np.zeros(4) for form in FORMS for name in readers}
    for file, number in pages:
        one = pypdfium2.PdfDocument.new()
        one.import_pages(pypdfium2.PdfDocument(data / "documents" / "files" / f"{file}.pdf"), [number - 1])
        one.save("page.pdf")
        truth, image = text_of("page.pdf"), one[0].render(scale=200 / 72).to_pil()
        for (form, name), total in totals.items():
            FORMS[form](image).save("page.png")
            clock, text = time.process_time(), readers[name]("page.png")
            total += [*found(truth, text), time.process_time() - clock]
            Path(f"{file}, {form}, {name}.txt").write_text(text)
    for (form, name), (words, pairs, count, seconds) in totals.items():
        print(
            f"{form}, {name}: {100 * words / count:.1f}% of {count:.0f} words, {100 * pairs / count:.1f}% of pairs, "
            f"{seconds / len(pages):.1f} s of CPU a page"
        )


if __name__ == "__main__":
    start(__doc__, dev=lambda data: measure(data, DEV, False), test=lambda data: measure(data, TEST, True))

"""Finding photos by their looks among help articles, with and without an image encoder.

The folder `photos` holds the sample images of scikit-image. Their queries are model-written.
"""

import json
import shutil
import time
from pathlib import Path

import honed

from harness import start

MODEL = "google/siglip-base-patch16-224"
SAMPLE = Path(__file__).resolve().parents[1] / "data" / "samples" / "helpdesk"
QUERIES = {
    "dev": {
        "astronaut.png": ["a woman in a space suit", "Which flag is behind the astronaut?"],
        "brick.png": ["a brick wall", "How are the bricks laid?"],
        "chelsea.png": ["a cat", "What colour are the cat's eyes?"],
        "coins.png": ["old coins in rows", "How many coins are there?"],
        "retina.jpg": ["the back of an eye", "Are the blood vessels of the retina healthy?"],
        "horse.png": ["the outline of a horse", "Which way does the horse face?"],
    },
    "test": {
        "camera.png": ["a man with a tripod", "What is the photographer wearing?"],
        "coffee.png": ["a cup of espresso", "Is there a spoon on the saucer?"],
        "grass.png": ["a lawn seen from above", "How long is the grass?"],
        "gravel.png": ["small stones", "How coarse is the gravel?"],
        "hubble_deep_field.jpg": ["distant galaxies", "How many galaxies did the telescope see?"],
        "moon.png": ["craters", "How large are the craters on the moon?"],
        "motorcycle_left.png": ["a red motorbike", "Where is the motorcycle parked?"],
        "rocket.jpg": ["a rocket on its launch pad", "Is the rocket launched at night?"],
    },
}


def measure(data, split):
    # Under names that give nothing away.
    names = {
        name: f"IMG_{at:04}{Path(name).suffix}" for at, name in enumerate(sorted(QUERIES["dev"] | QUERIES["test"]))
    }
    if not Path("docs").exists():
        shutil.copytree(SAMPLE / "articles", "docs")
        for name, plain in names.items():
            shutil.copy(data / "photos" / name, Path("docs", plain))
    rows = [
        row for line in (SAMPLE / "questions.jsonl").read_text().splitlines() if (row := json.loads(line))["gold_ids"]
    ]
    asked = {
        "captions": [(queries[0], [names[name]]) for name, queries in QUERIES[split].items()],
        "questions about photos": [(queries[1], [names[name]]) for name, queries in QUERIES[split].items()],
        "questions about articles": [(row["question"], row["gold_ids"]) for row in rows[split == "test" :: 6]],
    }
    for folder, encoder in (("words", None), ("looks", MODEL)):
        honed.index("docs", folder, image_encoder=encoder)
        search = honed.open_index(folder)
        for kind, queries in asked.items():
            clock = time.process_time()
            found = [([hit.doc_id for hit in search(query=query, k=3).hits], gold) for query, gold in queries]
            first, three = (sum(bool(set(ids[:k]) & set(gold)) for ids, gold in found) for k in (1, 3))
            each = 1000 * (time.process_time() - clock) / len(queries)
            print(
                f"{encoder}, {kind}: {first} first and {three} in three, of {len(queries)}; {each:.0f} ms of CPU each"
            )


if __name__ == "__main__":
    start(__doc__, dev=lambda data: measure(data, "dev"), test=lambda data: measure(data, "test"))

"""Documents as a file that `honed.index` reads."""

import json
from pathlib import Path


def save(documents):
    rows = [
        {"id": d.id, "title": d.title, "text": d.text, **({"access": d.access} if d.access else {})} for d in documents
    ]
    Path("docs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "docs.jsonl"

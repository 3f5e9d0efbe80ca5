"""What some encoders were trained to see before a text, though neither their files nor their servers say so."""

import re

_KNOWN = {
    r"(^|[-_])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
}


def known_prefixes(name: str) -> dict[str, str]:
    """The prefix for a query and for a document, going by the last part of the model's name."""
    last = re.split(r"[/\\]", name.lower())[-1]
    query, document = next((pair for pattern, pair in _KNOWN.items() if re.search(pattern, last)), ("", ""))
    return {"query": query, "document": document}

"""Choosing the sentences that an answer rests on, and checking that each stands in its document."""

from collections.abc import Sequence

from honed.core.run import current_run
from honed.programs.evidence import Evidence
from honed.retrieval.chunking import section_at
from honed.retrieval.snapshot import Snapshot
from honed.retrieval.terms import stems
from honed.signatures.values import Citation


def support(answer: str, evidence: Sequence[Evidence]) -> list[Citation]:
    """The fewest sentences that cover the answer's words, or else the most relevant one."""
    missing, cited = set(stems(answer)), list[Citation]()

    def merit(item: Evidence) -> tuple[int, bool, float]:
        return len(missing.intersection(stems(item.text))), answer.casefold() in item.text.casefold(), item.relevance

    while True:
        best = max(evidence, key=merit)
        if cited and not merit(best)[0]:
            return cited
        cited.append(best.source)
        missing -= set(stems(best.text))


def verified(citations: Sequence[Citation], snapshot: Snapshot) -> list[Citation]:
    """Each with its own page and heading. None at all if a document was changed or withdrawn while the model wrote."""
    found, visible = [], snapshot.catalog.visible(current_run().caller)
    for each in citations:
        number = snapshot.catalog.numbers.get(each.doc_id)
        if number is None or not visible[number]:
            return []
        document = snapshot.documents.at(number)
        start = each.start if document.text.startswith(each.quote, each.start) else document.text.find(each.quote)
        if start < 0:
            return []
        section = section_at(document, start)
        place = {"start": start, "end": start + len(each.quote), "page": section.page, "heading": section.heading}
        found.append(each.model_copy(update=place))
    return found

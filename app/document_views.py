"""How indexes, hits and diagnoses look to a person."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from honed.retrieval.sentences import sentences
from honed.retrieval.terms import terms

if TYPE_CHECKING:
    from honed.data.corpus import Skipped
    from honed.evaluation.diagnosis import Diagnosis
    from honed.experiments.drafting import Drafted
    from honed.experiments.indexing import Indexed

_SNIPPET = 220


def indexed(result: "Indexed", out: Path | None) -> str:
    files = len({each.file for each in result.skipped})
    changes = f"{result.added:,} added, {result.changed:,} changed, {result.deleted:,} deleted"
    lines = [
        *_skipped(result.skipped),
        f"Indexed {_count(result.documents, 'document')} in {_count(result.chunks, 'chunk')} ({changes}). "
        f"Embedded {_count(result.embedded, 'chunk')} with {result.settings['encoder']}. "
        f"It took {result.seconds:.1f} s.",
    ]
    if files:
        lines.append(f"{_count(files, 'file')} skipped, in whole or in part.")
    if result.ignored:
        lines.append(f"Not documents: {', '.join(f'{count} {suffix}' for suffix, count in result.ignored.items())}.")
    if result.restricted:
        lines.append(f"Restricted by an access list: {_count(result.restricted, 'document')}.")
    if result.stale:
        lines.append(f"Not updated: {', '.join(result.stale)}. For that, run this with neither --out nor --for.")
    lines.append(f'Next: honed search {out} "your question"' if out else "Programs use it from their next query.")
    return "\n".join(lines)


def drafted(result: "Drafted") -> str:
    lines = [
        *_skipped(result.skipped),
        f"Drafted {_count(result.questions, 'question')} about {_count(result.documents, 'document')}, "
        f"in {result.questions_file}.",
        'They are model-labelled. Mend or delete each, and put your name in place of "model". Add questions',
        "that people really ask, and some with an empty answer that the documents do not answer.",
        f"Next: honed compile {result.experiment}",
    ]
    return "\n".join(lines)


def hits(found: Sequence[Mapping[str, Any]], query: str = "") -> str:
    lines = []
    for hit in found:
        where = " > ".join(filter(None, [place(hit), hit.get("heading")]))
        lines += [f"{hit['score']:.2f}  {where}", f"      {_snippet(hit['text'], query)}"]
        lines += [f"      via {' > '.join(map(_step, hit['path']))}"] if hit.get("path") else []
    return "\n".join(lines) or "(Nothing matches.)"


def place(passage: Mapping[str, Any]) -> str:
    return str(passage["doc_id"]) + (f", page {passage['page']}" if passage.get("page") else "")


def diagnosis(found: "Diagnosis") -> RenderableType:
    scores = Text(", ".join(f"{name.replace('_', ' ')} {points:.1f}" for name, points in found.scores.items()))
    table = Table("lost as", "rows", "what to try", box=box.SIMPLE_HEAD)
    for each in found.findings:
        table.add_row(each.cause, str(each.count), each.remedy)
    return Group(scores, table) if found.findings else scores


def _step(step: Mapping[str, Any]) -> str:
    if step["summary"]:
        return f"the summary: {textwrap.shorten(step['summary'], _SNIPPET // 2, placeholder=' ...')}"
    return f"{' '.join(step['entity'].split())} (in {step['doc_id'] or 'the query'})"


def _snippet(text: str, query: str) -> str:
    """From the sentence that shares most with the query."""
    asked = set(terms(query))
    start, _ = max(sentences(text) or [(0, 0)], key=lambda span: len(asked.intersection(terms(text[slice(*span)]))))
    shown = " ".join(text[start:].split())
    return shown if len(shown) <= _SNIPPET else textwrap.wrap(shown, _SNIPPET)[0] + " ..."


def _skipped(skipped: Sequence["Skipped"]) -> list[str]:
    return [f"Skipped {each.file}: {each.reason}" for each in skipped]


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def sources(citations: Sequence[Mapping[str, Any]]) -> list[str]:
    return [f'  {place(each)}: "{" ".join(each["quote"].split())}"' for each in citations]

"""Making a snapshot's tree. A summary is made again only if something below it has changed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from honed.core import progress
from honed.core.files import digest
from honed.core.run import current_run, running
from honed.models.embedded.encoders import Encoder
from honed.retrieval.arrays import save
from honed.retrieval.clustering import DEEPEST, Cluster, cluster, unit
from honed.retrieval.draft import Draft
from honed.retrieval.terms import terms
from honed.retrieval.tree import BRANCHES, FOLDER, NODE, Summary
from honed.retrieval.vectors import write_vectors
from honed.signatures.indexing import SummarisePassages

_QUOTED, _LONGEST_QUOTE, _LONGEST_SUMMARY = 5, 240, 800
_SHOWN = 1600
"""Characters that a model is asked to summarise, which fit the smallest reader's window."""
_BLOCK = 256


@dataclass
class _Node:
    key: str
    first: int
    last: int
    height: int
    sources: list[int]
    parts: list["_Node | int"]
    """For each source, the node that it stands for, or the row itself."""
    centre: np.ndarray
    """The sum of the vectors below it."""
    summary: Summary = field(init=False)


def write_tree(draft: Draft, vectors: np.ndarray, encoder: Encoder, folder: Path) -> None:
    earlier, nodes, order = draft.same and draft.same.tree, list[_Node](), list[np.ndarray]()
    branches, done = _earlier_branches(draft), 0
    for rows in _by_access(draft):
        order.append((root := cluster(rows, vectors, branches)).rows)
        _gather(root, done, draft, vectors, nodes)
        done += len(rows)
    known = {key.decode(): at for at, key in enumerate(earlier.nodes["key"].tolist())} if earlier else {}
    kept = np.array([known.get(each.key, -1) for each in nodes], np.int64)
    found, fresh = np.empty((len(nodes), vectors.shape[1]), np.float32), defaultdict[int, list[int]](list)
    for at, (node, old) in enumerate(zip(nodes, kept.tolist(), strict=True)):
        if earlier and old >= 0:
            node.summary, found[at] = earlier.summary(old), earlier.vectors.exact[old]
            draft.writer.keep(node.key.encode())
        else:
            fresh[node.height].append(at)
    with progress.task("Summarising", int((kept < 0).sum())) as advance:
        for _, level in sorted(fresh.items()):
            for block in (level[start : start + _BLOCK] for start in range(0, len(level), _BLOCK)):
                found[block] = _summarise([nodes[at] for at in block], draft, encoder)
                advance(len(block))
    write_vectors(found, folder / FOLDER, earlier.vectors if earlier else None, kept)
    lines = [each.summary.line() for each in nodes]
    table = [
        (each.key, each.first, each.last, [*each.sources, *[-1] * BRANCHES][:BRANCHES], end)
        for each, end in zip(nodes, np.cumsum([len(line) for line in lines], dtype=int), strict=True)
    ]
    arrays = {"nodes": np.array(table, NODE), "order": np.concatenate(order), "branches": branches}
    save(folder / FOLDER, arrays | {"summaries": np.frombuffer(b"".join(lines), np.uint8)})


def _by_access(draft: Draft) -> list[np.ndarray]:
    groups = defaultdict(list)
    for row, number in zip(draft.passages.tolist(), draft.chunks[draft.passages, 0].tolist(), strict=True):
        groups[draft.documents[number].access].append(row)
    return [np.array(rows) for rows in groups.values()]


def _earlier_branches(draft: Draft) -> np.ndarray:
    """A document under another access list than before is new to that list's tree."""
    branches = np.full((len(draft.chunks), DEEPEST), -1, np.int8)
    if (same := draft.same) and same.tree:
        rows = np.flatnonzero(draft.before >= 0)
        pairs = zip(draft.chunks[rows, 0].tolist(), same.owners[draft.before[rows]].tolist(), strict=True)
        rows = rows[np.array([draft.documents[now].access == same.catalog.access_of(old) for now, old in pairs], bool)]
        branches[rows] = same.tree.branches[draft.before[rows]]
    return branches


def _gather(group: Cluster, first: int, draft: Draft, vectors: np.ndarray, nodes: list[_Node]) -> _Node | int:
    """Adds the cluster's nodes, each after those below it. One chunk needs no summary."""
    if len(group.rows) == 1:
        return int(group.rows[0])
    starts = np.cumsum([first, *(len(each.rows) for each in group.children)]).tolist()
    parts = [_gather(each, start, draft, vectors, nodes) for each, start in zip(group.children, starts, strict=False)]
    parts = parts or group.rows.tolist()
    centres = np.array([each.centre if isinstance(each, _Node) else vectors[each] for each in parts])
    centre = centres.sum(axis=0)
    parts = [parts[at] for at in np.argsort(-(centres @ centre), kind="stable")]
    names = [
        each.key if isinstance(each, _Node) else f"{draft.prints[draft.chunks[each, 0]]!r}{draft.chunks[each, 1]}"
        for each in parts
    ]
    height = 1 + max((each.height for each in parts if isinstance(each, _Node)), default=0)
    sources = [each.sources[0] if isinstance(each, _Node) else each for each in parts]
    nodes.append(_Node(digest(sorted(names)), first, first + len(group.rows), height, sources, parts, centre))
    return nodes[-1]


def _summarise(nodes: list[_Node], draft: Draft, encoder: Encoder) -> np.ndarray:
    """Returns their vectors, which are half the summary's and half those of the chunks below."""
    current_run().check()
    for node in nodes:
        leads = _leads(node, draft)
        node.summary = Summary("\n".join(list(dict.fromkeys(leads))[:_QUOTED]), leads[0])
    if draft.recipe.tree == "written":
        for node, text in zip(nodes, draft.writer.each(lambda node: _written(node, draft), nodes), strict=True):
            node.summary = Summary(text or node.summary.text, node.summary.lead)
    with running(memo=None):
        said = encoder.encode([each.summary.text for each in nodes], "document")
    return unit(said + unit(np.array([each.centre for each in nodes])))


def _leads(node: _Node, draft: Draft) -> list[str]:
    """A sentence for each branch. That of a chunk is the one with most of the words that its neighbours also use."""
    options = {row: _sentences(row, draft) for row in node.parts if isinstance(row, int)}
    counts = Counter(word for each in options.values() for word in set[str]().union(*each.values()))

    def lead(row: int) -> str:
        title, worded = draft.document(row).title, options[row]
        best = max(worded, key=lambda text: sum(counts[word] - 1 for word in worded[text]) / (len(worded[text]) + 8))
        return best if title in best else f"{title[:_LONGEST_QUOTE]}: {best}"

    return [lead(each) if isinstance(each, int) else each.summary.lead for each in node.parts]


def _sentences(row: int, draft: Draft) -> dict[str, set[str]]:
    text, spans = draft.document(row).text, draft.statements(row) or [draft.chunks[row, 1:].tolist()]
    quotes = (" ".join(text[start:end].split())[:_LONGEST_QUOTE] for start, end in spans)
    return {quote: set(terms(quote, draft.language(row))) for quote in quotes}


def _written(node: _Node, draft: Draft) -> str:
    def shown(part: _Node | int) -> str:
        if isinstance(part, _Node):
            return part.summary.text
        return f"{draft.document(part).title}: {draft.document(part).text[slice(*draft.chunks[part, 1:])]}"

    passages = "\n".join(" ".join(shown(each).split())[: _SHOWN // len(node.parts)] for each in node.parts)
    return draft.writer.ask(node.key.encode(), SummarisePassages, passages=passages)[:_LONGEST_SUMMARY]

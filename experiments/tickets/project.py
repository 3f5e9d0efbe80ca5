"""`honed init --tickets`: a sheet to review and an experiment file, from past tickets and a corpus."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from honed.bundles.toolfile import gather_tools, toolbox_from
from honed.core.errors import InputError
from honed.core.files import write_bytes
from honed.core.run import running
from honed.data.corpus import read_corpus
from honed.data.shapes import LABELLED_BY
from honed.data.writing import LONGEST_CELL, write_table
from honed.experiments.corpora import skipped_notes
from honed.experiments.scaffold import check_project, name_for, paths_from
from honed.experiments.tickets.deeds import Calls
from honed.experiments.tickets.proposing import Proposal, proposals_for
from honed.experiments.tickets.reading import read_tickets
from honed.experiments.tickets.routing import Group, groups_of
from honed.experiments.tickets.sources import Sources
from honed.retrieval.library import Library

_FLAGLESS = ("supported", "small talk")
_EXAMPLE = 80


@dataclass(frozen=True)
class Route:
    label: str
    to: str
    rows: int
    example: str
    template: str | None


@dataclass(frozen=True)
class Action:
    """Something that people did, which a tool could take over."""

    verb: str
    rows: int
    example: str


@dataclass(frozen=True)
class Started:
    experiment: Path
    sheet: Path
    rows: int
    left_out: dict[str, int]
    """Rows of the file that are `repeated`, `automatic` or `empty`."""
    kinds: dict[str, int]
    routes: list[Route]
    actions: list[Action]
    documents: int
    notes: list[str]


def start(
    tickets: Path, corpus: Sequence[Path], project: Path, tools: Path | None = None, columns: Sequence[str] = ()
) -> Started:
    """Nothing that is already there is overwritten. No language model is called, and no tool.

    Each of `columns` names a heading, as `reply=Agent notes`.
    """
    if not corpus:
        raise InputError("--tickets needs the help pages that the replies should rest on. Add --corpus FOLDER.")
    name = name_for(tickets, "tickets")
    experiment, sheet = project / f"{name}.yaml", project / f"{name}-review.xlsx"
    check_project(project, [experiment, sheet], corpus)
    for path in (each for each in corpus if tickets.resolve().is_relative_to(each.resolve())):
        raise InputError(f"{tickets} lies inside {path}, so customers' messages would be searched. Move it out.")
    toolbox = toolbox_from(tools, gather_tools(tools)) if tools else None
    pages = read_corpus(corpus)
    read, left_out = read_tickets(tickets, columns, (f"{each.title}\n{each.text}" for each in pages.documents))

    # The memo has each sentence of a page embedded once.
    with running(memo={}):
        sources = Sources(Library(name, pages, corpus))
        calls = Calls([*toolbox.tools.values()], sources.encoder) if toolbox else None
        proposals = proposals_for(read, sources, calls)
        groups = groups_of(proposals, sources.encoder)

    grouped = any(each.group for each in read)
    rows = [_row(each, group.name, grouped) for group in groups for each in group.rows]
    write_table(sheet, [*rows[0]], sorted(rows, key=lambda row: (row["certainty"], row["row"])))
    keys = {"name": name, "program": "assistant", "corpus": paths_from(project, corpus)}
    keys |= {"tools": paths_from(project, [tools])} if tools else {}
    keys |= {"data": sheet.name} | ({"group": "group"} if grouped else {})
    write_bytes(experiment, "\n".join(_experiment(keys, groups)).encode())
    routes = [Route(each.name, each.route, len(each.rows), _example(each), each.template) for each in groups]
    kinds = dict(Counter[str](each.kind for each in proposals).most_common())
    return Started(
        experiment,
        sheet,
        len(rows),
        dict(left_out),
        kinds,
        routes,
        _actions(proposals),
        len(pages.documents),
        skipped_notes(pages),
    )


def _row(proposal: Proposal, label: str, grouped: bool) -> dict[str, Any]:
    """Only `answers` and `key_facts` are scored against, so the reply as it was sent has a heading of its own."""
    ticket, call = proposal.ticket, proposal.call
    row = {
        "check": "" if proposal.kind in _FLAGLESS else f"{proposal.kind}: {proposal.reason}"[:LONGEST_CELL],
        "text": ticket.message,
        "label": label,
        "answers": " ".join(proposal.facts),
        "key_facts": "\n".join(proposal.facts),
        "gold_ids": "\n".join(proposal.pages),
        "expected": [call] if "arguments" in call else call.get("name"),
        LABELLED_BY: "model",
        "past_reply": ticket.reply,
        "page_says": "\n".join(proposal.quotes)[:LONGEST_CELL],
        "certainty": round(proposal.certainty, 2),
        "row": ticket.rows[0],
        "repeats": len(ticket.rows) - 1 or None,
    }
    return row | ({"group": ticket.group} if grouped else {})


def _experiment(keys: Mapping[str, Any], groups: Sequence[Group]) -> Iterator[str]:
    yield "# Proposed from past tickets, and model-labelled. Paths are relative to this file."
    yield _yaml(keys)
    if "tools" in keys:
        yield "# include: [data.json]   # any files that the tools read"
    yield "\nroutes:   # where each label of the sheet leads"
    for group in groups:
        kinds = Counter(each.kind for each in group.rows)
        shown = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        yield f"  # {len(group.rows)} row{'s' * (len(group.rows) != 1)} ({shown}), such as: {_example(group)}"
        yield f"  {_yaml({group.name: group.route})}"
        if group.template:
            yield "  # Nearly all got one reply. To send it, use this line in place of the one above."
            if kinds.keys() & {"action", "tool call", "handed over"}:
                yield "  # Take care: it says that something was done, and a template does nothing."
            elif kinds["contradicted"] + kinds["unsupported"] > len(group.rows) / 2:
                yield "  # Take care: the pages do not bear it out."
            key = _yaml({group.name: 0}).removesuffix(" 0")
            yield f"  # {key} {{template: {json.dumps(_printable(group.template), ensure_ascii=False)}}}"
    yield "  # A question that the pages do not answer goes to a person."
    yield "  unanswered: escalate\n\nbudget: {minutes: 3}\n"


def _yaml(keys: Mapping[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True).strip()


def _example(group: Group) -> str:
    text = _printable(group.rows[0].ticket.message)
    return textwrap.shorten(text, _EXAMPLE, placeholder=" ...", break_long_words=True)


def _printable(text: str) -> str:
    """On one line, and without the control characters that YAML refuses even in a comment."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _actions(proposals: Sequence[Proposal]) -> list[Action]:
    sentences = defaultdict(list)
    for each in proposals:
        if each.kind == "action" and each.deed:
            sentences[each.deed.verb].append(each.deed.sentence)
    found = (Action(verb, len(each), min(each, key=len)) for verb, each in sentences.items())
    return sorted(found, key=lambda action: -action.rows)

"""The manual as data: its pages, with their examples, links and headings."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", "examples/README.md", *sorted(f"docs/{each.name}" for each in ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    language: str
    text: str
    outside: bool
    """It is marked as needing a service that the tests do not start."""

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The file that its first line names."""
        return (found := re.match(r"# (\S+\.(?:py|yaml))\n", self.text)) and found[1]

    @property
    def commands(self):
        """The words of each command. In a transcript, those follow a prompt."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [words for line in lines if (words := shlex.split(line, comments=True))]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def examples(page, *languages):
    return [
        Example(page, each.map[0] + 1, each.info, each.content, before.content.startswith("<!-- needs: "))
        for before, each in pairwise(_tokens(page))
        if each.type == "fence" and (each.info in languages or not languages)
    ]


def inline(page, *kinds):
    return [part for each in _tokens(page) for part in each.children or () if part.type in kinds]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens, found = _tokens(page), []
    for heading in (tokens[at + 1] for at, each in enumerate(tokens) if each.type == "heading_open"):
        name = re.sub(r"[^\w -]", "", "".join(each.content for each in heading.children).lower()).replace(" ", "-")
        found.append(name)
    return {f"{name}-{found[:at].count(name)}".removesuffix("-0") for at, name in enumerate(found)}

import csv
import os
import re
import shlex
from pathlib import Path
from shutil import copytree

import openpyxl
from typer.testing import CliRunner

from honed.app.cli import app

from manual import examples
from support import READER

KEPT = re.compile(r"roaming|unlock|locked (?:my|out and)|VPN.*Windows|T-35|Thanks so much", re.I)


def lines_of(language):
    return [line.strip() for each in examples("docs/tickets.md", language) for line in each.text.splitlines()]


def fewer_tickets():
    with Path("tickets.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    with Path("tickets.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(row for at, row in enumerate(rows) if at < 5 or KEPT.search(row[5]))


def small_settings():
    file = Path("tickets.yaml")
    file.write_text(re.sub(r"(?m)^budget:.*", f"optimizer: none\nmodels: [{READER}]", file.read_text()))


def review():
    """Takes the page's word in every row, and returns what the sheet had flagged."""
    book = openpyxl.load_workbook("tickets-review.xlsx")
    header, *rows = book.active
    rows = [{heading.value: cell for heading, cell in zip(header, row, strict=True)} for row in rows]
    for row in rows:
        row["key_facts"].value = row["key_facts"].value or row["page_says"].value
        row["labelled_by"].value = None
    book.save("tickets-review.xlsx")
    return [row["check"].value or "" for row in rows]


def test_the_tutorial_works_as_it_is_written(empty_store, monkeypatch):
    monkeypatch.setenv("HONED_HOME", str(copytree(empty_store, Path("home").resolve())))
    typed = [line[2:] for line in lines_of("text") if line.startswith("> ")]
    seen, compiles = [], []
    for program, *arguments in map(shlex.split, lines_of("sh")):
        if program == "cd":
            os.chdir(*arguments)
            fewer_tickets()
            continue
        if arguments[0] == "compile":
            seen += review() if compiles else []
            small_settings()
        result = CliRunner().invoke(app, arguments, input="\n".join(typed), catch_exceptions=False)
        assert (program, result.exit_code) == ("honed", 0), result.output
        seen.append(result.output)
        compiles += [result.output] * (arguments[0] == "compile")
    for line in lines_of("text"):
        assert line in " ".join(" ".join(seen).split()), seen[-2]
    assert ["model-labelled" in each for each in compiles] == [True, False]
    assert "close_ticket: agent" in Path("with-tools/tickets.yaml").read_text()

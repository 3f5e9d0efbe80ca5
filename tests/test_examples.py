"""The examples, run as their README says, with a smaller model and no search."""

import runpy
import shutil
import tempfile
from pathlib import Path

import pytest

from honed.core.files import checksums

from support import CHAT

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(project, store, monkeypatch, capsys):
    def example(name, cheaper):
        folder = shutil.copytree(EXAMPLES / name, project / name)
        with (folder / f"{name}.yaml").open("a") as experiment:
            experiment.write(cheaper)
        before = checksums(folder)
        monkeypatch.setenv("HONED_HOME", str(project / ".honed"))
        monkeypatch.setattr(tempfile, "tempdir", str(project))
        runpy.run_path(str(folder / "run.py"), run_name="__main__")
        assert checksums(folder) == before
        return capsys.readouterr().out

    return example


def test_tickets_are_given_a_queue_and_a_priority(run):
    lines = [line.split()[1:3] for line in run("triage", "optimizer: none\n").splitlines()]
    assert (len(lines), lines[0], lines[3][0], lines[5]) == (6, ["network", "urgent"], "software", ["a", "person"])


def test_a_trip_is_planned_and_booked_after_approval(run):
    before, after = run("trip", f"models: [{CHAT}]\n").split("(approves)")
    assert "Budget review" in before and "TR-102 at 11:30" in before and "Booked" not in before
    assert "Booked TR-102" in after and Path("bookings.txt").read_text().count("\n") == 1
    assert "TR-102 to Lyon" in Path("diary.ics").read_text()


def test_sales_research_ends_in_a_draft(run):
    run("sales", f"models: [{CHAT}]\n")
    [draft] = (each.read_text() for each in Path("drafts").iterdir())
    assert "To: accounts@hotels.example.com" in draft and "Subject: Invoice scanning for Fictional Hotels" in draft

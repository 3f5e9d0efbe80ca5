"""The report, as a browser shows it."""

import csv
import json
import re
import shutil
from pathlib import Path

import dspy
import numpy as np
import pytest

import honed
from honed.data.rows import Cells, Row
from honed.evaluation.conduct import conduct
from honed.evaluation.records import Record
from honed.evaluation.statistics import summarise
from honed.experiments.report.content import Report
from honed.experiments.report.masking import masked
from honed.experiments.report.page import draw
from honed.experiments.report.rows import rows_of
from honed.experiments.report.slicing import wilson
from honed.signatures.actions import Call, Observation, Step

from shop import says, write_project
from support import Server, cli, doubler, doubling

MARKUP = "</script><img src=x onerror=alert(1)>"


def skill(call, number, style):
    """The careful style mends all but the rows from 133 on, and breaks 101."""
    return number != 101 and number < 133 if style == "careful" else number == 101


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("reported")
    with pytest.MonkeyPatch.context() as patch, Server() as server:
        patch.chdir(folder)
        for name in ("HONED_HOME", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        shutil.copytree(empty_store, ".honed")
        answer = doubling(skill)
        server.answer = lambda call: answer(call).replace("no idea", MARKUP)
        experiment = doubler(server)
        with Path("test.csv").open("w", newline="") as file:
            header = ["question", "answer", "channel", "amount", "customer", "remark", "<b>tag</b>"]
            people, remarks = ["Priya Raman", "Zorvath Quillby"], ["ask siobhan@postbox.org", "none"]
            rows = [
                [
                    f"double {n}",
                    2 * n,
                    "chat" if n < 133 else "mail",
                    1.5 * n,
                    people[n % 2],
                    remarks[n % 2],
                    MARKUP * (n % 2),
                ]
                for n in range(101, 141)
            ]
            csv.writer(file).writerows([header, *rows])
        Path("e.yaml").write_text(json.dumps(experiment))
        yield folder, cli("compile", "e.yaml").stdout


@pytest.fixture
def here(compiled, project, monkeypatch):
    monkeypatch.chdir(compiled[0])


def opened(page, *arguments):
    written = json.loads(cli("report", *arguments, "--json").stdout)
    page.goto(Path(written["file"]).resolve().as_uri())
    return written


def sections(page):
    return page.locator("nav a").all_inner_texts()


def slices(page, column):
    page.select_option("#column", label=column)
    return [each.split("\t")[:-1] for each in page.locator("#slice-rows tr").all_inner_texts()]


def shown(page, records, program="router"):
    about = {"ref": "made/1", "program": program, "metric": "accuracy", "about": "", "created": ""}
    found = {
        "compiled": summarise(records),
        "conduct": conduct(records),
        "rows": rows_of(masked(records), None, None, None),
    }
    Path("page.html").write_text(draw(Report(**about, **found)))
    page.goto(Path("page.html").resolve().as_uri())


def test_a_compile_logs_its_report_and_the_command_gives_the_same_page(compiled, here, page):
    assert "honed report doubler/1" in compiled[1]
    written = opened(page, "doubler")
    assert written["notes"] == ["doubler has no champion yet, so this is its candidate."]
    [logged] = Path(".honed").rglob("report.html")
    assert logged.read_bytes() == Path("report-doubler-1.html").read_bytes()

    assert sections(page) == ["Scores", "Candidates", "Changes", "Slices", "Failures"]
    assert page.inner_text(".headline") == "2.5 → 77.5 better"
    assert re.search(r"paired 95% interval \S+ to [\d.+]+", compiled[1])[0] in page.inner_text("#scores")
    assert "style\tplain\tcareful" in page.inner_text("#changes")
    assert "style = careful" in page.text_content(".dot.chosen") and page.locator(".dot").count() > 2


def test_failures_are_filtered_by_change_search_and_slice(here, page):
    opened(page, "doubler/1")
    assert page.inner_text("#count") == "9 rows"
    page.select_option("#show", "broken")
    assert page.inner_text("#count") == "1 row"
    wanted, before, after = page.locator(".sides dl > :first-child dd").all_inner_texts()
    assert (wanted, before, after) == ("202", "202", MARKUP)
    page.select_option("#show", "fixed")
    assert (page.inner_text("#count"), page.locator("article").count()) == ("31 rows", 20)
    page.click("#more")
    assert page.locator("article").count() == 31
    page.fill("#search", "DOUBLE 125")
    assert "test.csv, row 26" in page.inner_text("#cases") and page.inner_text("#count") == "1 row"

    assert slices(page, "channel") == [
        ["chat", "32", "3.1", "96.9", "84 to 99"],
        ["mail", "8", "0.0", "0.0", "0 to 32"],
    ]
    page.click("#slice-rows >> text=mail")
    assert page.inner_text("#count") == "8 rows"
    assert [each[1] for each in slices(page, "amount, by size")] == ["8"] * 5


def test_markup_stays_text_and_no_other_script_may_run(here, page):
    opened(page, "doubler/1")
    assert [each[0] for each in slices(page, "<b>tag</b>")] == [MARKUP, "(blank)"]
    assert page.locator("img, b").count() == 0
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in page.faults.pop()


def test_columns_about_people_are_sliced_by_and_not_named(here, page):
    opened(page, "doubler/1")
    assert [each[:2] for each in slices(page, "customer")] == [["(hidden value 1)", "20"], ["(hidden value 2)", "20"]]
    assert {each[0] for each in slices(page, "remark")} == {"none", "ask [EMAIL]"}
    for file in Path(".honed").rglob("*"):
        assert file.is_dir() or not re.search(rb"(?i)priya|zorvath|siobhan", file.read_bytes())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(here, page, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    opened(page, "doubler/1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_a_file_is_scored_afresh_and_a_folder_gives_its_manifest(here, page, project):
    assert opened(page, "doubler", "train.csv", "--out", project / "new.html")["score"] == 100
    assert "compiled on 36 of these 36 rows" in page.inner_text("#scores")
    assert "Candidates" not in sections(page) and page.inner_text("#count") == "36 rows"

    cli("export", "doubler/1", project / "bundle")
    assert "holds no test rows" in opened(page, project / "bundle", "--out", project / "folder.html")["notes"][0]
    assert sections(page) == ["Scores", "Settings"] and page.inner_text(".headline") == "2.5 → 77.5 better"


def test_a_second_verdict_and_changed_prompts_are_shown(here, page, project):
    [stored] = Path(".honed").rglob("report.json")
    content = json.loads(stored.read_text())
    content["crossed"] = {"folds": 3, "rows": 76, "baseline": 5, "compiled": 80, "gain": content["gain"]}
    content["changes"] = [{"setting": "solve.instructions", "before": "Be brief.", "after": f"Be brief.\n{MARKUP}"}]
    (project / "page.html").write_text(draw(Report.model_validate(content)))
    page.goto((project / "page.html").as_uri())
    assert "Cross-validated: better 5.0 to 80.0 on 76 rows in 3 folds" in page.inner_text("#scores")
    assert page.inner_text(".added") == f"+ {MARKUP}"


def test_a_slip_in_out_overwrites_no_data(here):
    result = cli("report", "doubler", "--out", "test.csv")
    assert result.exit_code == 1 and "such as report.html" in result.stderr
    assert Path("test.csv").read_text().startswith("question,")


def test_eval_fails_under_a_floor_and_refuses_a_share(here):
    def gated(floor, *more):
        return cli("eval", "doubler/1", "test.csv", "--fail-under", floor, *more)

    assert gated(77.5).exit_code == 0
    failed = gated(80, "--json")
    assert failed.exit_code == 1 and "f1 is 77.5, which is under --fail-under 80." in failed.stderr
    assert json.loads(failed.stdout).items() >= {"passed": False, "fail_under": 80, "score": 77.5}.items()
    assert "Did you mean 80?" in gated(0.8).stderr
    assert [gated(each).exit_code for each in (0.8, 101, -1, "nan")] == [2] * 4


def test_a_page_that_cannot_be_drawn_loses_no_compile(server, store, monkeypatch):
    monkeypatch.setattr("honed.experiments.runlog.of_compile", lambda *given: 1 / 0)
    server.answer = doubling(skill)
    result = honed.compile(doubler(server, optimizer="none"))
    assert "The report could not be logged" in result.notes[-1]
    assert "No report was logged" in cli("report", result.ref, "--no-browser").stdout


def test_an_assistants_report_has_routes_and_keeps_restricted_words_out_of_slices(server, store, page):
    experiment = write_project() | {"models": [server.entry()], "optimizer": "none"}
    Path("docs/staff.md").write_text("---\naccess: [staff]\n---\nThe safe opens with blue heron.")
    rows = [*json.loads(Path("test.json").read_text()), {"text": "hello", "label": "complaint"}]
    Path("test.json").write_text(
        json.dumps([row | {"hint": ("blue heron", "Swiftpost")[at % 2]} for at, row in enumerate(rows)])
    )
    server.answer = says("Shipping to Germany costs 8 euros.")
    opened(page, honed.compile(experiment).ref)

    assert {each[0] for each in slices(page, "hint")} == {"(hidden value 1)", "Swiftpost"}
    assert "heron" not in page.content()
    assert "escalate\tsmall_talk\t1 of 2" in page.inner_text("#confusions")
    page.click("[data-cause='wrong route']")
    assert "hello" in page.inner_text("#cases")


def test_thousands_of_rows_and_many_labels_stay_browsable(page):
    def record(at):
        label, said = f"label {at % 150}", f"label {at % 150}" if at % 7 else MARKUP
        cells = Cells({"day": f"2026-{at % 3 + 1:02}-{at % 28 + 1:02}", "note": "ask jo@postbox.org" * (at % 2)})
        row = Row({"text": f"message {at}"}, {"label": label, "intent": label}, stratum=label, cells=cells)
        return Record(row, dspy.Prediction(intent=said, confidence=0.5), score=float(label == said))

    shown(page, [record(at) for at in range(3150)])
    assert (page.inner_text("#count"), page.locator("article").count()) == ("450 rows", 20)
    assert len(slices(page, "label")) == 150
    assert slices(page, "note")[0][:2] == ["(hidden value 1)", "1,575"] and "postbox" not in page.content()
    assert [each[:2] for each in slices(page, "day, by month")] == [[f"2026-0{at}", "1,050"] for at in (1, 2, 3)]
    assert f"label 0\t{MARKUP}\t3 of 21" in page.inner_text("#confusions")
    page.click("[data-pair='0']")
    assert page.inner_text("#count") == "3 rows"


def test_an_agents_report_draws_its_transitions_and_names_each_fault(page):
    def record(wanted, called, score=0.0, status="ok"):
        steps = [
            Step(turn=0, action=Call(name=each), observation=Observation(status=status, text="")) for each in called
        ]
        row = Row({"request": f"{wanted}, {called}"}, {"expected": [{"name": each} for each in wanted]})
        return Record(row, dspy.Prediction(answer="", status="done", steps=steps, run_id="r"), score=score)

    both = ["find", MARKUP]
    faults = [
        record(["find"], []),
        record([], ["find"]),
        record(["find"], ["pay"]),
        record(["pay"], ["pay"], status="failed"),
    ]
    shown(page, [record(both, both, 1.0), record(both, both), *faults], "agent")
    edges = page.locator(".edge title").all_text_contents()
    assert {f"find → {MARKUP}: 2", "(start) → find: 3", "(start) → (end): 1"} <= set(edges)
    causes = page.locator("[data-cause]").all_inner_texts()
    assert causes == ["wrong arguments or answer", "no call", "needless call", "wrong tool", "tool failed"]
    assert "find\tpay\t1 of 2" in page.inner_text("#confusions")


def test_a_slices_interval_is_wilsons_and_wider_for_rows_that_move_together():
    from scipy.stats import binomtest

    scores = np.array([100.0] * 15 + [0.0] * 5)
    low, high = binomtest(15, 20).proportion_ci(method="wilson")
    assert wilson(scores, np.arange(20)) == pytest.approx((100 * low, 100 * high), abs=0.01)
    assert wilson(scores, np.arange(20) // 5)[0] < 100 * low - 15

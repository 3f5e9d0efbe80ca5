import csv
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from honed.data.tables import Columns, read_table
from honed.data.writing import write_table
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.experiments.tickets import grouping
from honed.experiments.tickets.deeds import deed_in
from honed.experiments.tickets.particulars import values_in
from honed.experiments.tickets.reading import read_tickets
from honed.experiments.tickets.sources import Finding
from honed.experiments.tickets.templates import template_of

from support import cli

PAGES = {
    "returns.md": "# Returns\n\nYou can return an item within 30 days of delivery. Sale items cannot be returned.",
    "delivery.md": "# Delivery\n\nStandard delivery takes 4 working days. Express delivery costs $9.",
    "hours.md": "# Opening hours\n\nThe shop opens at 09:00 on weekdays. Ring us on 555-0100.",
    "staff.md": "---\naccess: [staff]\n---\n# Staff discount\n\nThe staff discount is 40 percent on every order.",
}
TOOLS = '''
import honed
from typing import Annotated
from pydantic import Field

@honed.tool(effect="write")
def cancel_order(order: Annotated[str, Field(pattern=r"^A\\d+$")]) -> str:
    """Cancel an order."""
    raise AssertionError("No tool is run.")
'''
TICKETS = {
    "window": (
        "Hi,\nHow long do I have to return a coat?\n\nThanks,\nIngrid Solberg\n(202) 555-0131",
        "Hi Ingrid,\n\nThanks for writing! You can return it within 30 days of delivery.\n\nBest,\nDevraj",
    ),
    "outdated": ("What does express delivery cost?", "Express delivery costs $6."),
    "denied": ("May I send back something from the sale?", "Sale items can be returned."),
    "unsupported": ("Do you wrap gifts?", "Gift wrapping comes in red or gold paper."),
    "old number": ("How do I reach the shop?", "The shop opens on weekdays, so ring us on (202) 555-0188."),
    "restricted": ("How big is the staff discount?", "The staff discount is 20 percent on every order."),
    "partly": ("How slow is standard delivery?", "Standard delivery takes 4 working days. Couriers carry no cash."),
    "refund": ("The vase came broken. Write to kwame@example.com.", "I've refunded your order."),
    "cancel": ("Please cancel order A17", "I have cancelled order A17."),
    "cancel 2": ("Cancel A23, I ordered the wrong size", "I have cancelled order A23."),
    "cancel 3": ("I no longer want order A31", "I have cancelled order A31."),
    "handed": ("My card was used by somebody else", "I've passed this to our fraud team."),
    "thanks": ("That worked, thanks a lot", "You're welcome!"),
    "silent": ("When does the shop open?", ""),
    "formula": ('=HYPERLINK("x") is what your receipt shows', "=1+1 is a fault in the till."),
}


def write_shop(folder=Path()):
    (folder / "pages").mkdir()
    for name, text in PAGES.items():
        (folder / "pages" / name).write_text(text)
    (folder / "tools.py").write_text(TOOLS)
    write_table(folder / "past.csv", ["Body", "Response"], [{"Body": m, "Response": r} for m, r in TICKETS.values()])


def rows_of(sheet):
    lines = read_table(Path(sheet), Columns(["row"]))
    return {[*TICKETS][int(line.values["row"]) - 2]: line.values for line in lines}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("HONED_HOME", raising=False)
        write_shop()
        shown = cli("init", "--tickets", "past.csv", "--corpus", "pages").stdout
        cli("init", "acting", "--tickets", "past.csv", "--corpus", "pages", "--tools", "tools.py")
    return folder, rows_of(folder / "past-review.xlsx"), shown


def test_a_supported_reply_becomes_key_facts_with_its_page(shop):
    window, partly = shop[1]["window"], shop[1]["partly"]
    assert (window["text"], window["check"]) == ("How long do I have to return a coat?", "")
    assert (window["key_facts"], window["gold_ids"]) == ("You can return it within 30 days of delivery.", "returns.md")
    assert partly["answers"] == "Standard delivery takes 4 working days." and "Couriers" in partly["check"]


def test_a_reply_that_the_pages_do_not_bear_out_is_flagged_and_is_no_answer(shop):
    rows = shop[1]
    assert re.fullmatch(
        r'contradicted: .*\$6.* delivery.md says "Express delivery costs \$9."', rows["outdated"]["check"]
    )
    assert rows["denied"]["check"].startswith("contradicted") and rows["unsupported"]["check"].startswith("unsupported")
    assert {name for name, row in rows.items() if row["answers"] or row["key_facts"]} == {"window", "partly"}


def test_the_least_certain_come_first_and_all_are_marked(shop):
    certainties = [float(row["certainty"]) for row in shop[1].values()]
    assert certainties == sorted(certainties) and {"outdated", "denied"} <= set([*shop[1]][:3])
    assert {row["labelled_by"] for row in shop[1].values()} == {"model"}


def test_no_customers_details_and_no_restricted_page_are_written(shop):
    folder, rows, shown = shop
    written = json.dumps(rows) + shown + (folder / "past.yaml").read_text()
    kept = b"".join(each.read_bytes() for each in (folder / ".honed").rglob("*") if each.is_file()).decode("latin-1")
    for detail in ("Ingrid", "Solberg", "Devraj", "555-0131", "kwame"):
        assert detail not in written + kept
    assert "40 percent" not in written and "staff.md" not in written


def test_text_that_starts_with_an_equals_sign_stays_text(shop):
    cells = [cell for row in openpyxl.load_workbook(shop[0] / "past-review.xlsx").active for cell in row]
    assert {cell.value: cell.data_type for cell in cells if str(cell.value).startswith("=")} == dict.fromkeys(
        TICKETS["formula"], "s"
    )


def test_without_tools_what_people_did_goes_to_a_person(shop):
    folder, rows, shown = shop
    routes = read_experiment(folder / "past.yaml")[0].routes
    leads = {name: routes[row["label"]].to for name, row in rows.items()}
    assert {name for name, to in leads.items() if to == "escalate"} == {
        "refund",
        "handed",
        "cancel",
        "cancel 2",
        "cancel 3",
    }
    assert (leads["thanks"], leads["window"], leads["silent"]) == ("small_talk", "rag", "rag")
    assert re.search(r"A tool could take these over.*\n +3  cancelled: .*\n +1  refunded", shown)


def test_calls_are_proposed_only_for_the_tool_that_does_that(shop):
    rows = rows_of(shop[0] / "acting" / "past-review.xlsx")
    assert json.loads(rows["cancel"]["expected"]) == [{"name": "cancel_order", "arguments": {"order": "A17"}}]
    assert {name for name, row in rows.items() if row["expected"]} == {"cancel", "cancel 2", "cancel 3"}


def test_a_template_is_off_until_a_person_approves_it(shop):
    file = shop[0] / "acting" / "past.yaml"
    assert read_experiment(file)[0].routes["cancel_order"].to == "agent"
    approved = file.with_name("approved.yaml")
    approved.write_text(
        file.read_text().replace("  cancel_order: agent\n", "").replace("# cancel_order", "cancel_order")
    )
    assert read_experiment(approved)[0].routes["cancel_order"].template == "I have cancelled order {order}."


@pytest.mark.parametrize("saved", ["past-review.xlsx", "saved.csv"])
def test_the_sheet_is_read_back_as_the_reviewer_saves_it(shop, saved):
    write_shop()
    rows = {name: dict(row) for name, row in shop[1].items() if name != "handed"}
    rows["outdated"] |= {"key_facts": "Express delivery costs $9.\nIt is quick.", "labelled_by": ""}
    rows["unsupported"] |= {"answers": "[]", "labelled_by": "Ann"}
    write_table(Path(saved), [*rows["window"]], [*rows.values()])
    Path("past.yaml").write_text((shop[0] / "past.yaml").read_text().replace("past-review.xlsx", saved))
    job = prepare(*read_experiment(Path("past.yaml")), Path("scratch"))
    labels = {row.inputs["text"]: row.labels for each in job.splits.named().values() for row in each}
    assert labels[TICKETS["outdated"][0]]["key_facts"] == ["Express delivery costs $9.", "It is quick."]
    assert labels[TICKETS["unsupported"][0]]["answers"] == [] and "answers" not in labels[TICKETS["denied"][0]]
    assert any(note.startswith("12 rows are model-labelled") for note in job.notes)


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("I've gone ahead and issued a refund.", "did"),
        ("Your subscription was cancelled today.", "did"),
        ("A replacement is on its way.", "did"),
        ("I'll refund the difference.", "did"),
        ("I'm passing this to our legal team.", "handed over"),
        ("Order 48213 left the warehouse.", "looked up"),
        ("Once your account has been verified, sign in.", None),
        ("I have attached the guide.", None),
        ("We need a photo of the label.", None),
    ],
)
def test_a_deed_is_told_from_advice(sentence, kind):
    deed = deed_in([Finding(sentence, "unsupported", 0.0)], "Where is order 48213?")
    assert (deed and deed.kind) == kind


def test_an_export_is_tidied():
    rows = [
        ["T1", "Ann Lee", "Parcel lost", "see subject", "We have received your request and will reply shortly."],
        ["T1", "Ann Lee", "Re: Parcel lost", "Is it with Ann Lee?", "Old reply."],
        ["T2", "Bo Ek", "Automatic reply: Parcel", "Back on Monday.", ""],
        ["T3", "Bo Ek", "", "is it with  Bo Ek?", "New reply."],
        ["T4", "Bo Ek", "", "", "Hello?"],
        *([f"T{n}", "Cy Oz", "", f"Question {n}", "N/A"] for n in range(5, 10)),
    ]
    with Path("export.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["Export"], ["Ticket ID", "Name", "Subject", "Said", "Reply"], *rows]
        )
    tickets, left_out = read_tickets(Path("export.csv"), ["message=Said"], [])
    assert left_out == {"automatic": 1, "repeated": 1, "empty": 1}
    assert [(each.rows, each.message, each.reply, each.group) for each in tickets[:3]] == [
        ((3,), "Parcel lost\nsee subject", "", "ticket 1"),
        ((6, 4), "is it with [NAME_1]?", "New reply.", "ticket 3"),
        ((8,), "Question 5", "", "ticket 5"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--tickets past.csv", "Add --corpus FOLDER"),
        ("--tickets gone.csv --corpus pages", "gone.csv does not exist"),
        ("--tickets past.csv --corpus gone", "gone does not exist"),
        ("--tickets past.csv --corpus pages --column reply=Notes", 'no "Notes" column; it has "Body", "Response"'),
        ("--tickets past.csv --corpus pages --column Body", "--column takes NAME=HEADING"),
        ("--tickets past.csv --corpus pages --tools gone.py", "must be a Python file that exists"),
        ("pages/new --tickets past.csv --corpus pages", "lies inside pages"),
        ("tools.py --tickets past.csv --corpus pages", "tools.py is a file"),
        ("--tickets pages/inside.csv --corpus pages", "customers' messages would be searched"),
        ("--tickets mine.csv --corpus pages", "mine.yaml already exists"),
        ("--tools tools.py", "Add --tickets FILE"),
        ("", "Name a folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, message):
    write_shop()
    Path("mine.yaml").write_text("mine")
    result = cli("init", *arguments.split())
    assert result.exit_code == 1 and message in " ".join(result.stderr.split())
    assert not [*Path().rglob("*.xlsx")] and Path("mine.yaml").read_text() == "mine"


def test_the_number_of_topics_is_found_from_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_LINKED", 200)
    chance = np.random.default_rng(0)
    true = chance.integers(7, size=900)
    found = grouping.cluster(grouping.unit(chance.normal(size=(7, 32))[true] + 0.4 * chance.normal(size=(900, 32))))
    assert len(set(found)) == len(set(zip(found, true, strict=True))) == 7


def test_a_name_is_shared_by_the_group_and_is_never_a_routes_own():
    texts = ["Zorblax forgot the gift card", "my gift card is empty", "agent please", "an agent now"]
    namer = grouping.Namer(texts, ["agent"])
    assert [namer.name(each, [], "other") for each in (texts[:2], texts[2:], texts[:1])] == [
        "gift_card",
        "agent_2",
        "other",
    ]


def test_a_template_keeps_what_is_fixed_and_needs_nearly_all():
    replies = [f"Order {n} reaches [ADDRESS_1] in 3 days." for n in (4411, 5522, 6633)]
    assert template_of(replies) == "Order {order} reaches {address} in 3 days."
    assert template_of([*replies, "We are closed.", "Try again."]) is None


@pytest.mark.parametrize(("one", "other"), [("two weeks", "14 working days"), ("5 pm", "17:00"), ("$9", "9 dollars")])
def test_a_value_is_the_same_in_other_words(one, other):
    assert values_in(one) == values_in(other) != {}


def test_a_signature_gives_a_customer_away_and_the_shop_s_own_is_no_name():
    rows = [
        ("Can I return boots?", "Shoes can be returned.\n\nKind regards,\nFern Shoes"),
        ("Is Margaret Ellery still there?", "She is.\n\nBest,\nMargaret Ellery"),
        ("it says wanjiru on the box\n\n--\nwanjiru.mwangi@example.net", "That is right."),
        ("Where is my parcel?\n\nThanks,\nHope Stone", "It is on its way."),
        ("Has Hope Stone got it?", "Yes."),
    ]
    write_table(Path("past.csv"), ["message", "reply"], [{"message": m, "reply": r} for m, r in rows])
    found, _ = read_tickets(Path("past.csv"), [], ["Margaret Ellery founded the shop."])
    assert (found[0].reply, found[1].message) == ("Shoes can be returned.", rows[1][0])
    assert (found[2].message, found[4].message) == ("it says [NAME_1] on the box", "Has [NAME_1] got it?")

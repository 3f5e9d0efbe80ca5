"""Values that are planted in labelled rows, and everywhere that they must not turn up."""

import json
import re
import zipfile
from pathlib import Path

import pytest

import honed
from honed.data.stand_ins import MARK
from honed.experiments.experiment import read_experiment
from honed.experiments.gate import promote
from honed.experiments.preparing import prepare

from shop import says, write_project
from support import call, cli

pytestmark = pytest.mark.usefixtures("store")

GIVEN = ["Priya", "Thandiwe", "Zorvath", "Hiroshi", "Siobhan", "Dmitri"]
FAMILY = ["Raman", "Okafor", "Quillby", "Kowalczyk"]
PEOPLE = [
    {
        "given": given,
        "name": f"{given} {family}",
        "email": f"{given}.{family}@postbox.org".lower(),
        "phone": f"07700 9{at}{to}312",
        "card": f"4929 55{at}{to} 8421 7733",
        "order": str(70000 + 10 * at + to),
    }
    for at, given in enumerate(GIVEN)
    for to, family in enumerate(FAMILY)
]
ONLY_IN_THE_DATABASE = "courier.bellweather@vans.org"
PLANTED = [*GIVEN, *FAMILY, "postbox", "8421 7733", "bellweather", *(each["phone"][-6:] for each in PEOPLE)]

TOOLS = """
from pathlib import Path
from typing import Annotated
import honed, pydantic

@honed.tool(effect="read")
def find_order(email: Annotated[str, pydantic.Field(pattern="^.+@.+$")]) -> dict:
    '''Look up a customer's order.'''
    with Path("asked.txt").open("a") as file:
        file.write(email + "\\n")
    return {"email": email, "courier": Path("courier.txt").read_text(), "status": "shipped"}
"""
MODULE = """
import dspy, honed, re
from pathlib import Path

@honed.tool(effect="read")
def account(email: str) -> dict:
    '''Look up an account.'''
    with Path("asked.txt").open("a") as file:
        file.write(email + "\\n")
    if email.startswith("t") and ".q" in email:
        raise KeyError(email)
    return {"email": email, "plan": "gold" if "@" in email else "none"}

class Replier(dspy.Module):
    def __init__(self):
        self.write = dspy.Predict("message, account -> reply")

    def forward(self, message):
        return self.write(message=message, account=str(account(message.split()[-1])))

def polite(example, prediction):
    return prediction.reply.startswith("Hi") and "gold" in prediction.reply
"""


def found_in(*folders, requests=()):
    """The planted values in any file, in the encodings of SQLite, JSON and NumPy, or in any request."""
    contents = {f"request {at}": each.text.encode() for at, each in enumerate(requests)}
    for path in (each for folder in folders for each in Path(folder).rglob("*") if each.is_file()):
        contents[str(path)] = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents |= {f"{path}/{name}": archive.read(name) for name in archive.namelist()}
    # Without its zero bytes, UTF-16 or UTF-32 reads as ASCII. A phone number's digits may stand in a hash or a time.
    values = (rf"(?<![\da-f.]){each}(?![\da-f])" if each.isdigit() else each.lower() for each in PLANTED)
    pattern = re.compile("|".join(values).encode())
    searched = {where: content.replace(b"\0", b"").lower() for where, content in contents.items()}
    return {
        (where, each.decode())
        for where, content in searched.items()
        if any(each.lower().encode() in content for each in PLANTED)
        for each in pattern.findall(content)
    }


def own_module(server, **changes):
    rows = [
        {
            "message": "The parcel for {name} never came, order {order}. Ring {phone}, card {card}. {email}".format(
                **p
            ),
            "reply": "Hi {given}, your gold plan covers it. We will ring {phone}.".format(**p),
            "customer": p["name"],
        }
        for p in PEOPLE
    ]
    Path("replier.py").write_text(MODULE)
    for name, some in (("train", rows[:14]), ("test", rows[14:]), ("cases", rows[:1])):
        Path(f"{name}.json").write_text(json.dumps(some))

    def reply(asked):
        taught = asked.body["model"] == "teacher" or len(asked.body["messages"]) > 2
        name = re.search(r"parcel for (\S+)", asked.last)
        return f"Hi {name and name[1]}, your plan is {'gold' if 'gold' in asked.last else '?'}." if taught else "No."

    server.answer = says(reply)
    files = {"data": {"train": "train.json", "test": "test.json"}, "must_pass": "cases.json", "group": "customer"}
    models = {"models": [server.entry()], "teacher": server.entry("server/teacher"), "optimizer": "bootstrap"}
    return {"name": "own", "program": "replier:Replier", "metric": "replier:polite", **files, **models, **changes}


def assistant(server):
    experiment = write_project() | {"routes": {}}
    Path("tools.py").write_text(TOOLS)
    Path("courier.txt").write_text(ONLY_IN_THE_DATABASE)
    Path("docs/staff.md").write_text("---\naccess: [user:boss.lady@shop.org]\n---\nThe staff discount is 20 percent.")
    rows = [
        {
            "text": "{name} here. Where is order {order}? I am {email}, {phone}".format(**p),
            "expected": [{"name": "find_order", "arguments": {"email": p["email"]}}],
            "user": p["email"],
        }
        if at % 2
        else {
            "text": "Card {card} was charged. How long do I have to return shoes, order {order}?".format(**p),
            "history": [{"role": "user", "content": "Hello, this is {name}".format(**p)}] * (at % 4 == 0),
            "answers": ["Hi {given}, shoes can be returned within 30 days.".format(**p)],
        }
        for at, p in enumerate(PEOPLE)
    ]
    Path("train.json").write_text(json.dumps(rows[:16]))
    Path("test.json").write_text(json.dumps(rows[16:]))

    def answer(asked):
        if "is_true" in asked.text:
            return json.dumps({"problem": "", "is_true": True})
        if "find_order" not in asked.text:
            return says("Shoes can be returned within 30 days.")(asked)
        email = re.search(r"I am (\S+),", asked.last)
        return call("find_order", email=email[1]) if email else "It has shipped."

    server.answer = answer
    entry = {"name": "openai/gpt-4o-mini", "url": server.url}
    experiment["budget"] = {"lm_calls": 500}
    return experiment | {"models": [entry], "teacher": entry | {"name": "openai/teacher"}, "optimizer": "bootstrap"}


@pytest.mark.parametrize("project_of", [own_module, assistant])
def test_planted_values_are_in_no_stored_file_export_or_request(server, project_of):
    result = honed.compile(project_of(server))
    assert promote(result.name).promoted
    evaluated = honed.evaluate(result.name, "train.json")
    assert cli("export", result.name, "exported").exit_code == 0
    assert cli("grade", result.name, "--json").exit_code == 0

    assert found_in(".honed", "exported", requests=server.calls) == set()
    assert len(found_in(".")) > 20
    assert result.compiled.score >= 70 and evaluated.tuned_rows == evaluated.rows
    assert any(re.match(r"Personal data in \d+ rows .*email \d+", note) for note in result.notes)
    assert set(Path("asked.txt").read_text().split()) <= {each["email"] for each in PEOPLE}
    assert len(set(Path("asked.txt").read_text().split())) >= 12
    assert any(re.search(MARK, each.text) for each in server.calls if "teacher" in each.body["model"])
    if project_of is assistant:
        # The rows that name a user may rest on the restricted page: they teach the router, and no prompt has them.
        router = honed.load(result.name).router
        assert router.head.examples("Where is order 1?", ["agent"], 3) == {"agent": []}
    else:
        assert "Hi [NAME_" in "".join(each.read_text() for each in Path("exported").glob("*.json"))


def test_a_live_user_is_shown_no_placeholder_and_the_gate_says_when_it_lacks_the_real_values(server):
    result = honed.compile(own_module(server))
    for name in ("train.json", "cases.json"):
        Path(name).unlink()
    assert "no longer in" in cli("promote", "own").output

    server.answer = says("Hi [NAME_1], it is gold. We will ring [PHONE_1].")
    assert honed.load(result.ref)(message="Ring 07911 123456. al@mail.org").reply == "Hi, it is gold."


def test_a_caller_who_is_an_address_still_passes_the_access_list(server):
    from honed.evaluation.records import circumstances

    experiment = assistant(server)
    Path("test.json").write_text(json.dumps([{"text": "Discount?", "answers": ["20"], "user": "boss.lady@shop.org"}]))
    job = prepare(*read_experiment(experiment), Path("scratch"))
    [row], catalog = job.splits.test, job.library.catalog
    assert "boss" not in repr(row) and catalog.restricted.any()
    assert catalog.visible(circumstances(row)["caller"]).all()


def test_it_can_be_turned_off_and_no_row_changes_sides(server):
    on, off = (
        prepare(*read_experiment(own_module(server, **changes)), Path(f"scratch{len(changes)}"))
        for changes in ({}, {"personal_data": False})
    )
    assert [row.key for row in on.splits.dev] == [row.key for row in off.splits.dev]
    assert "postbox" in off.splits.dev[0].inputs["message"] and not off.labelling.personal_data
    with pytest.raises(honed.HonedError, match=r'"emails" is not a kind of personal data.*email'):
        read_experiment(own_module(server, personal_data=["emails"]))

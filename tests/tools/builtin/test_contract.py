import subprocess
import sys

import pytest

from honed.core.run import Caller
from honed.tools import builtin
from honed.tools.policy import APPROVER, ask

MAIL = {"to": "to@example.com", "subject": "Hello", "body": "Hi"}
WRITES = {
    "write_file": {"path": "a.txt", "text": "hi"},
    "create_ticket": {"summary": "No sound"},
    "add_comment": {"ticket_id": "T-1", "text": "Still none"},
    "close_ticket": {"ticket_id": "T-1"},
    "draft_email": MAIL,
    "send_email": MAIL,
    "add_event": {"title": "Review", "date": "2031-03-03", "time": "10:00"},
    "cancel_event": {"title": "Review", "date": "2031-03-03"},
}


@pytest.fixture
def toolsets():
    return [
        builtin.calculator(),
        builtin.clock(),
        builtin.files(".", writable=True),
        builtin.tickets(),
        builtin.email("inbox", sender="desk@example.com", smtp="mail.example.com"),
        builtin.calendar("work.ics"),
        builtin.web_search("https://search.example.com"),
        builtin.fetch(["example.com"]),
        builtin.python(),
    ]


def test_every_write_waits_for_approval_and_simulates_without_touching_anything(toolsets, project):
    writes = {each.name: each for toolset in toolsets for each in toolset.tools() if each.writes}
    assert writes.keys() == WRITES.keys()
    for name, each in writes.items():
        assert each.policy.approval == APPROVER
        each.policy.check_names(name, each.spec.properties)
        assert ask(each.policy.simulate, each.typed(WRITES[name]), Caller())
    assert not list(project.iterdir())


def test_a_simulated_write_reads_like_the_real_one(toolsets, call):
    for toolset in toolsets:
        for each in toolset.tools():
            if each.writes and each.name != "send_email":
                arguments = WRITES[each.name]
                assert ask(each.policy.simulate, each.typed(arguments), Caller()) == call(
                    toolset, each.name, **arguments
                )


def test_every_tool_and_argument_is_described_under_a_name_of_its_own(toolsets):
    tools = [each for toolset in toolsets for each in toolset.tools()]
    assert len({each.name for each in tools}) == len(tools)
    for each in tools:
        assert each.spec.description and "caller" not in each.spec.properties
        assert all(argument["description"] for argument in each.spec.properties.values())


def test_declaring_the_tools_loads_none_of_their_libraries():
    code = (
        "import sys; from honed.tools.builtin import *; python().tools(); calendar('a').tools(); email('a').tools();"
        "fetch('example.com').tools(); print({'selectolax', 'icalendar', 'pydantic_monty'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

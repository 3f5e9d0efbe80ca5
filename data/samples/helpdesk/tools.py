"""The help desk's tools. The agent also gets search_knowledge, because its experiment names a corpus."""

import json
from pathlib import Path
from typing import Literal

import honed
from honed.tools.builtin import tickets

# create_ticket is a write, so it waits for `honed approve`. Closing one's own ticket needs only a confirmation.
desk = tickets().only("create_ticket", "get_ticket", "list_tickets", "close_ticket")
desk.declare("close_ticket", approval="caller")


@honed.tool(effect="read")
def service_status(service: Literal["email", "vpn", "wifi", "printing", "calendar"]) -> str:
    """Check whether a service is down or has an outage right now.

    Args:
        service: The service to check.
    """
    board = json.loads((Path(__file__).parent / "status.json").read_text(encoding="utf-8"))
    return board[service]

"""Accounts in a CSV file, and three products. With no SMTP server given, nothing can be sent."""

import csv
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

import honed
from honed.models.embedded.encoders import Encoder
from honed.tools.builtin import email

with (Path(__file__).parent / "accounts.csv").open(encoding="utf-8-sig", newline="") as file:
    ACCOUNTS = {row["company"]: row for row in csv.DictReader(file)}
Company = Literal[*ACCOUNTS]
PRODUCTS = {
    "P-1": ("route planning", "works out the shortest round for each vehicle"),
    "P-2": ("appointment reminders", "texts each customer the day before"),
    "P-3": ("invoice scanning", "reads each invoice and enters it in your books"),
}

[_draft] = email("inbox.mbox", "drafts", sender="sales@example.com").only("draft_email").tools()


@honed.tool(effect="read")
def look_up_account(company: Company) -> str:
    """Research a company: what it does, what it needs, our contact there, and the product that suits it."""
    need, *offers = Encoder().encode([ACCOUNTS[company]["need"], *map(" ".join, PRODUCTS.values())])
    _, code = max(zip((offer @ need for offer in offers), PRODUCTS, strict=True))
    about = "{company} is {business}, where {need}. Our contact is {contact}.".format(**ACCOUNTS[company])
    return f"{about} Product {code} fits best: {PRODUCTS[code][0]}."


# A small model cannot write a good letter, so it fills in this one. Give a larger model draft_email itself.
@honed.tool(approval="auto", allow=lambda product: product in PRODUCTS or "There is no such product.")
def draft_intro(company: Company, product: Annotated[str, Field(pattern=r"^P-\d$")]) -> str:
    """Draft a first email to a company, offering a product."""
    account, (name, benefit) = ACCOUNTS[company], PRODUCTS[product]
    body = f"Hello,\n\nI understand that {account['need']}.\nOur {name} service {benefit}.\n\nCould we talk next week?"
    return _draft.source(to=account["contact"], subject=f"{name.capitalize()} for {company}", body=body)

import time

import pytest

from honed.data.mail import body_of, is_automatic, is_receipt, person_in

ASKED = "Where is my parcel?"


@pytest.mark.parametrize(
    ("mail", "names"),
    [
        (f"Hi team,\r\n\r\n{ASKED}\r\n\r\nKind regards,\r\nAnn Lee\r\nBuyer | Acme Ltd\r\n555-0123", ["Ann Lee"]),
        (f"Dear Dr Okoro, {ASKED} Thanks, Ann", ["Okoro", "Ann"]),
        (f"{ASKED}\n\nAnn\n\nSent from my iPhone", ["Ann"]),
        (f"{ASKED}\n-- \nAnn van der Berg | Sales\nann@example.com", ["Ann van der Berg"]),
        (f"{ASKED}\n\nBest,\nThe Support Team\n--\nHow did we do? Tell us.", []),
        (f"{ASKED}\n\nOn Mon, 5 Jan 2026 at 09:14, Bo <bo@example.com>\nwrote:\n> It left today.", []),
        (f"On 5 Jan 2026, Bo wrote:\n> It left today.\n\n{ASKED}", []),
        (f"{ASKED}\n\n________\nFrom: Desk\nSent: Monday\nTo: Ann\n\nIt left today.", []),
        (f"---------- Forwarded message ---------\nFrom: Ann\nDate: Monday\nSubject: Parcel\n\n{ASKED}", []),
        (f"{ASKED}\n\nThis email and its attachments are confidential. Delete it if it is not yours.", []),
        ("<p>Hello Bo,</p><div>Where is my&nbsp;<b>parcel</b>?</div><blockquote>It left.</blockquote>", ["Bo"]),
        (f"Hallo,\n{ASKED}\n\nViele Grüße\nJörg Weiß\n\nAm 05.01.2026 um 09:14 schrieb Bo:\n> Heute.", ["Jörg Weiß"]),
    ],
)
def test_only_what_was_written_is_left(mail, names):
    body = body_of(mail)
    assert (body.text, list(body.names)) == (ASKED, names)


@pytest.mark.parametrize(
    "mail",
    [
        "Thanks!",
        "Hello",
        "I tried these:\nChrome\nFirefox",
        "Best way to reset a PIN?",
        "It was sent from my bank last week.",
        "It is broken.\nThanks\nAlso, can you tell me when the next one arrives?",
        "If x < 3 and y > 4, is <name> replaced?",
        "It fails with this code.\nERR",
    ],
)
def test_content_that_looks_like_the_rest_is_kept(mail):
    assert (body_of(mail).text, body_of(mail).names) == (mail, ())


def test_a_postscript_outlives_the_signature():
    assert body_of(f"{ASKED}\n\nCheers,\nAnn\n\nP.S. It is a gift.").text == f"{ASKED}\n\nP.S. It is a gift."


def test_machines_are_told_from_people():
    assert is_automatic("Back soon.", "Automatic reply: Parcel")
    assert is_automatic("I am out of the office until Monday, with limited access to email.")
    assert not is_automatic("I am on leave and have no access to email. Can you help?", "Out of office not working")
    assert is_receipt("We have received your request and will reply shortly.")
    assert not is_receipt("We have received your request, and refunded the order.")


def test_a_team_is_not_a_person():
    cells = ["Lee, Ann", "Ann Lee <ann@example.com>", "Support Team", "ann@example.com", "10442"]
    assert list(map(person_in, cells)) == ["Lee Ann", "Ann Lee", None, None, None]


@pytest.mark.parametrize("piece", ["On 1 ", "From: a\n", "Aa ", "Thanks. ", "-", "I am on leave "])
def test_a_long_repetitive_mail_is_read_quickly(piece):
    started = time.process_time()
    is_automatic(body_of(piece * (100_000 // len(piece))).text)
    assert time.process_time() - started < 2

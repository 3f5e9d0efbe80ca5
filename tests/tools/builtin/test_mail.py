import base64
import mailbox
import socketserver
import ssl
import subprocess
import threading
from email import message_from_bytes, policy

import pytest

from honed.core.errors import InputError
from honed.tools.builtin import email
from honed.tools.errors import OutcomeUnknown, ToolError

LETTERS = [
    b"""From: =?iso-8859-1?q?Caf=E9?= <cafe@example.com>
Date: Mon, 3 Mar 2031 12:00:00 +0000
Subject: =?utf-8?b?UmXDp3U=?=
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/plain; charset=iso-8859-1
Content-Transfer-Encoding: quoted-printable

One cr=E8me.
From the till.
--b
Content-Type: application/pdf
Content-Disposition: attachment; filename=bill.pdf

PDF
--b--
""",
    b"From: shop@example.com\nDate: Wed, 5 Mar 2031 12:00:00 +0000\nSubject: Order\n"
    b"Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: base64 \n\n"
    + base64.encodebytes("<style>p {}</style><p>It has <b>shipped</b>.<p>€5".encode()),
    b'From: "odd <@\nTo: a@\nDate: soon\nSubject: Odd\nContent-Type: text/plain; charset=none\n\nText\n',
]
NOTE = {"to": "one@example.com", "subject": "Reçu", "body": "Voilà\n.\nMore"}


@pytest.fixture(params=[mailbox.mbox, mailbox.Maildir])
def inbox(request, project):
    box = request.param(project / "inbox")
    for each in LETTERS:
        box.add(each)
    box.close()
    return email("inbox")


class Conversation(socketserver.StreamRequestHandler):
    def handle(self):
        server = self.server
        if server.tls == "smtps":
            self.secure()
        self.say("220 ready")
        while line := self.rfile.readline().decode().strip():
            server.heard.append(line)
            verb = line.split()[0].upper()
            if verb == "EHLO":
                self.say(f"250-hello\r\n{'250-STARTTLS' if server.tls else '250-HELP'}\r\n250 AUTH PLAIN")
            elif verb == "STARTTLS":
                self.say("220 go on")
                self.secure()
            elif verb == "DATA":
                self.say("354 go on")
                lines = [each.removeprefix(b".") for each in iter(self.rfile.readline, b".\r\n")]
                server.messages.append(message_from_bytes(b"".join(lines), policy=policy.default))
                if server.verdict is None:
                    return
                self.say(server.verdict)
            else:
                self.say("235 welcome" if verb == "AUTH" else "550 unknown" if "nobody@" in line else "250 fine")

    def say(self, line):
        self.connection.sendall(f"{line}\r\n".encode())

    def secure(self):
        self.connection = self.server.context.wrap_socket(self.connection, server_side=True)
        self.rfile = self.connection.makefile("rb")


@pytest.fixture
def relay(monkeypatch):
    monkeypatch.setenv("MAIL_LOGIN", "a-test-password")
    with socketserver.TCPServer(("127.0.0.1", 0), Conversation) as server:
        server.heard, server.messages, server.verdict, server.tls = [], [], "250 taken", None
        server.handle_error = lambda *args: None
        server.tools = lambda scheme="smtp", **more: email(
            "inbox",
            sender="Help desk <desk@example.com>",
            smtp=f"{scheme}://127.0.0.1:{server.server_address[1]}",
            user="desk",
            password_env="MAIL_LOGIN",
            **more,
        )
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def test_mail_is_listed_newest_first_and_found_by_its_decoded_words(call, inbox):
    assert [line.rpartition(": ")[2] for line in call(inbox, "search_email").splitlines()] == ["Order", "Reçu", "Odd"]
    for query in ("CRÈME", "from:café reçu", "bill.pdf"):
        assert call(inbox, "search_email", query=query)[13:] == "from Café <cafe@example.com> on 2031-03-03: Reçu"
    assert call(inbox, "search_email", query="crème shipped") == "No email was found."


def test_mail_is_read_whatever_its_form_and_left_unchanged(call, inbox, project):
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    html, mixed, odd = (
        call(inbox, "read_email", email_id=line[:12]) for line in call(inbox, "search_email").splitlines()
    )
    assert html.endswith("Subject: Order\n\nIt has shipped.\n€5")
    assert mixed.endswith("Attachments: bill.pdf\n\nOne crème.\nFrom the till.")
    assert "cannot be read" in odd
    with pytest.raises(ToolError, match="no email"):
        call(inbox, "read_email", email_id="M-0000000000")
    assert {path: path.stat().st_mtime_ns for path in project.rglob("*")} == before


def test_an_id_outlasts_changes_to_the_mailbox(call, project):
    (project / "inbox").write_bytes(b"From a\nSubject: One\n\nText\n\nFrom a\nSubject: Two\n\nText\n")
    found = call(email("inbox"), "search_email", query="two")
    (project / "inbox").write_bytes(b"From a\r\nSubject: Two\r\nStatus: RO\r\n\r\nText\r\n")
    assert call(email("inbox"), "search_email") == found


def test_a_search_says_when_it_left_some_out(call, project, monkeypatch):
    (project / "inbox").write_text("".join(f"From a\nSubject: {n}\n\nText\n\n" for n in range(11)))
    assert call(email("inbox"), "search_email").splitlines()[10].startswith("There are more")
    monkeypatch.setattr("honed.tools.builtin.mail.SEARCH_SECONDS", -1)
    assert "only the newest" in call(email("inbox"), "search_email")


def test_what_is_not_a_mailbox_is_not_taken_for_an_empty_one(call, project):
    (project / "notes").write_text("Subject: Hello\n")
    for name in ("missing", "notes", "."):
        with pytest.raises(ToolError, match="mbox"):
            call(email(name), "search_email")


def test_a_draft_is_saved_privately_and_sending_needs_a_server(call, project):
    assert "send_email" not in [each.name for each in email("inbox").tools()]
    call(email("inbox"), "draft_email", **NOTE)
    (draft,) = (project / ".honed/drafts").iterdir()
    assert message_from_bytes(draft.read_bytes(), policy=policy.default)["Subject"] == "Reçu"
    assert draft.stat().st_mode & 0o777 == 0o600


def test_mail_is_sent_as_written(call, relay):
    assert (
        call(relay.tools(recipients=["EXAMPLE.com"]), "send_email", **NOTE) == "Sent the email to one@example.com: Reçu"
    )
    (sent,) = relay.messages
    assert (sent["From"], sent["To"], sent["Subject"]) == ("Help desk <desk@example.com>", NOTE["to"], "Reçu")
    assert sent.get_content().splitlines() == ["Voilà", ".", "More"]
    assert "AUTH PLAIN " + base64.b64encode(b"\0desk\0a-test-password").decode() in relay.heard


@pytest.mark.parametrize(
    "change",
    [
        {"subject": "Hi\r\nBcc: two@example.com"},
        {"subject": "=?utf-8?q?Hi=0ABcc:_two@example.com?="},
        {"to": "one@example.com\nBcc: two@example.com"},
        {"to": "one@example.com, two@sub.example.com"},
        {"to": "two%sub.example.com@example.com"},
        {"to": ",".join(f"a{n}@example.com" for n in range(21))},
    ],
)
def test_no_header_or_recipient_can_be_slipped_in(call, relay, project, change):
    for name in ("send_email", "draft_email"):
        with pytest.raises(ToolError):
            call(relay.tools(recipients="example.com"), name, **NOTE | change)
    assert relay.heard == [] and not list(project.iterdir())


def test_one_refused_recipient_stops_the_whole_message(call, relay):
    with pytest.raises(ToolError, match=r"Nothing was sent.*nobody@"):
        call(relay.tools(), "send_email", **NOTE | {"to": "one@example.com, nobody@example.com"})
    assert relay.messages == []


@pytest.mark.parametrize(("verdict", "error"), [(None, OutcomeUnknown), ("eh", OutcomeUnknown), ("554 no", ToolError)])
def test_a_message_that_is_not_confirmed_may_have_been_sent(call, relay, verdict, error):
    relay.verdict = verdict
    with pytest.raises(error):
        call(relay.tools(), "send_email", **NOTE)
    assert len(relay.messages) == 1


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_another_machine_gets_the_password_only_over_verified_tls(call, relay, monkeypatch, scheme):
    monkeypatch.setattr("honed.tools.builtin.smtp.is_this_machine", lambda host: False)
    with pytest.raises(ToolError, match="Nothing was sent"):
        call(relay.tools(scheme), "send_email", **NOTE)
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    relay.tls, relay.context = scheme, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    relay.context.load_cert_chain("cert", "key")
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        call(relay.tools(scheme), "send_email", **NOTE)
    assert not any(line.startswith("AUTH") for line in relay.heard)
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    call(relay.tools(scheme), "send_email", **NOTE)
    assert len(relay.messages) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"sender": None},
        {"smtp": "smtp://desk:private@mail.example.com"},
        {"user": "desk"},
        {"user": "desk", "password_env": "private!"},
        {"recipients": ["*.example.com"]},
    ],
)
def test_a_wrong_setting_is_refused_without_repeating_a_password(settings):
    with pytest.raises(InputError) as error:
        email("inbox", **{"sender": "desk@example.com", "smtp": "mail.example.com"} | settings)
    assert "private" not in str(error.value)

"""`web_search` and `fetch`: the web, through hosts that the user names."""

import re
import time
import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from honed.core.errors import InputError
from honed.core.words import one_line
from honed.tools.builtin.pages import Page, html_text, paged
from honed.tools.builtin.places import server_address
from honed.tools.declare import tool
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.remote import may_use_proxy
from honed.tools.toolset import Toolset

if TYPE_CHECKING:
    import httpx

MAX_BYTES = 2 * 2**20
MAX_REDIRECTS = 5
MAX_RESULTS = 5
SECONDS = 25

_PORTS = {"http": 80, "https": 443}
_TEXT = re.compile(r"text/.+|application/(.+\+)?(json|xml)")
# SearXNG reads a word that starts so as a command: to pick an engine or a language, or to redirect elsewhere.
_COMMAND = re.compile(r"(?<!\S)[!:<]+")


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Results(BaseModel):
    results: list[_Result]
    unresponsive_engines: list[Any] = []


def web_search(url: str) -> Toolset:
    """The tool `search_web`, which asks the SearXNG server at `url`."""
    server_address(url, tuple(_PORTS), "web_search needs a SearXNG address with no login, as in http://localhost:8888.")
    endpoint = f"{url.rstrip('/').removesuffix('/search')}/search"

    @tool(effect="read")
    def search_web(query: Annotated[str, Field(min_length=1, max_length=500)]) -> str:
        """Search the web.

        Args:
            query: The words to search for.
        """
        if not (words := one_line(_COMMAND.sub("", query))):
            raise ToolError("The query is empty.")
        response, body = _get(_parsed(endpoint).copy_with(params={"q": words, "format": "json"}), _deadline())
        if response.status_code == 403:
            raise ToolError("The search server refused. Add json to search.formats in its settings.yml.")
        _check_status(response)
        try:
            reply = _Results.model_validate_json(body)
        except ValidationError:
            raise ToolError("The search server did not reply with SearXNG's JSON.") from None
        found = [each for each in reply.results if each.url][:MAX_RESULTS]
        if not found and reply.unresponsive_engines:
            raise ToolError("Nothing was found, and some of the search engines did not answer.")
        return "\n\n".join(map(_listed, found)) or "Nothing was found."

    return Toolset("web", [search_web])


def fetch(hosts: Iterable[str] | str) -> Toolset:
    """The tool `fetch_page`, for these hosts only. One given without a port is reached on the standard ports."""
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    advice = 'fetch needs a list of exact hosts, as in ["docs.example.com", "localhost:8080"].'
    if not names or any("/" in name for name in names):
        raise InputError(advice)
    addresses = [server_address(f"http://{name}", ("http",), advice) for name in names]
    allowed = {(each.hostname, each.port) for each in addresses}

    def check(url: "httpx.URL") -> None:
        if url.scheme not in _PORTS or url.userinfo:
            raise ToolError("Only http and https addresses with no login can be fetched.")
        port = url.port or _PORTS[url.scheme]
        ports = (port, None) if port == _PORTS[url.scheme] else (port,)
        if allowed.isdisjoint((host, each) for host in (url.host, url.raw_host.decode()) for each in ports):
            raise ToolError(f"{url.netloc.decode()} is not allowed. Allowed: {', '.join(names)}.")

    @tool(effect="read", description=f"Read a web page on {one_line(', '.join(names), 200)}.")
    def fetch_page(url: Annotated[str, Field(pattern=r"^https?://\S+$")], page: Page = 1) -> str:
        """Read a web page.

        Args:
            url: Its full address.
            page: Which page of a long text.
        """
        address, deadline = _parsed(url), _deadline()
        for _ in range(MAX_REDIRECTS + 1):
            check(address)
            response, body = _get(address, deadline)
            if response.next_request is None:
                _check_status(response)
                return paged(_text(response, body) or "The page has no text.", page)
            address = response.next_request.url
        raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")

    return Toolset("fetch", [fetch_page])


def _listed(result: _Result) -> str:
    parts = (result.title, 120), (result.url, 300), (result.content, 300)
    return "\n".join(one_line(text, limit) for text, limit in parts if text)


def _deadline() -> float:
    return time.monotonic() + SECONDS


def _parsed(url: str) -> "httpx.URL":
    import httpx

    try:
        address = httpx.URL(url)
        if address.host:
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ToolError("That is not a valid web address.")


def _get(url: "httpx.URL", deadline: float) -> tuple["httpx.Response", bytes]:
    """One request, which follows no redirect. Only a success has a body."""
    import httpx

    host, body = url.netloc.decode(), bytearray()
    try:
        with httpx.stream(
            "GET",
            url,
            headers={"Accept-Encoding": "gzip", "User-Agent": "honed"},
            timeout=max(deadline - time.monotonic(), 0.001),
            trust_env=may_use_proxy(str(url)),
        ) as response:
            if not response.is_success:
                return response, b""
            # httpx would unpack each chunk whole, however large it grew.
            for chunk in response.iter_raw():
                body += chunk
                _check_size(body)
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("timed out")
    except (httpx.InvalidURL, UnicodeError):
        raise ToolError("That is not a valid web address, or it redirects to one that is not.") from None
    except httpx.ConnectError as error:
        raise ToolError(f"{host} cannot be reached: {error}") from None
    except httpx.HTTPError as error:
        raise OutcomeUnknown(f"{host} gave no full reply: {error}") from None
    return response, _unpacked(bytes(body), response.headers.get("Content-Encoding", "").lower())


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        body = unpacker.decompress(body, MAX_BYTES + 1)
    except zlib.error:
        raise ToolError("The reply is compressed in a way that cannot be read.") from None
    _check_size(body)
    if not unpacker.eof:
        raise ToolError("The compressed reply is cut short.")
    return body


def _check_size(body: bytes | bytearray) -> None:
    if len(body) > MAX_BYTES:
        raise ToolError(f"The reply is larger than the limit of {MAX_BYTES // 2**20} MB.")


def _check_status(response: "httpx.Response") -> None:
    if not response.is_success:
        error = OutcomeUnknown if response.status_code in (502, 503, 504) else ToolError
        raise error(f"{response.url.netloc.decode()} answered {response.status_code} {response.reason_phrase[:60]}.")


def _text(response: "httpx.Response", body: bytes) -> str:
    kind = response.headers.get("Content-Type", "text/html").partition(";")[0].strip().lower()
    if kind in ("text/html", "application/xhtml+xml"):
        return html_text(body, response.charset_encoding)
    if not _TEXT.fullmatch(kind):
        raise ToolError(f"The page is {kind[:60]}, not text.")
    return body.decode(response.encoding or "utf-8", "replace")

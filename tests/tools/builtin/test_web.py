import gzip
import json
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from honed.core.errors import InputError
from honed.tools.builtin import fetch, web_search
from honed.tools.errors import OutcomeUnknown, ToolError

HTML = {"Content-Type": "text/html"}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.pages.get(urlsplit(self.path).path, (404, {}, b""))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.pages, server.requests, server.handle_error = {}, [], lambda *args: None
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


site, other = pytest.fixture(serve, name="site"), pytest.fixture(serve, name="other")


def test_a_page_is_read_as_text_after_a_redirect(call, site):
    page = """<meta charset=windows-1252><title>Café</title><style>p {}</style><script>run()</script><!-- note -->
    <p>Open <b>dai</b>ly,\n 9&ndash;5<br>Closed Sundays<table><tr><th>Tea<td>€2</table><pre>a\nb</pre>"""
    site.pages["/old"] = 301, {"Location": "new"}, b""
    site.pages["/new"] = 200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(page.encode("cp1252"))
    text = call(fetch([site.host]), "fetch_page", url=f"{site.url}/old")
    assert text == "Café\nOpen daily, 9–5\nClosed Sundays\nTea | €2\na\nb"


def test_deeply_nested_html_is_read(call, site):
    site.pages["/"] = 200, HTML, b"<div>" * 3000 + b"deep"
    assert call(fetch(site.host), "fetch_page", url=site.url) == "deep"


def test_a_host_or_port_that_is_not_listed_gets_no_request(call, site, other):
    site.pages["/away"] = 302, {"Location": other.url}, b""
    for url in (other.url, f"{site.url}/away", f"http://{site.host}@{other.host}/", f"{other.url}#@{site.host}"):
        with pytest.raises(ToolError, match=r"not allowed|no login"):
            call(fetch([site.host]), "fetch_page", url=url)
    for host in ("127.0.0.1", f"localhost:{other.server_port}"):
        with pytest.raises(ToolError, match="not allowed"):
            call(fetch([host]), "fetch_page", url=other.url)
    assert other.requests == []


def test_a_proxy_in_the_environment_is_not_used_for_loopback(call, site, other, monkeypatch):
    for name, value in {"http_proxy": other.url, "all_proxy": other.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    site.pages["/"] = 200, {"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9"
    assert call(fetch([site.host]), "fetch_page", url=site.url) == "café" and other.requests == []


@pytest.mark.parametrize(
    ("reply", "error", "problem"),
    [
        ((404, {}, b""), ToolError, "404"),
        ((503, {}, b""), OutcomeUnknown, "503"),
        ((200, {"Content-Length": 99}, b"short"), OutcomeUnknown, "no full reply"),
        ((302, {"Location": "/"}, b""), ToolError, "more than 5 times"),
        ((302, {"Location": "file:///page.txt"}, b""), ToolError, "Only http"),
        ((200, {"Content-Type": "image/png"}, b"PNG"), ToolError, "not text"),
        ((200, HTML, b"a" * 3 * 2**20), ToolError, "limit of 2 MB"),
        ((200, {"Content-Encoding": "gzip"}, b"plain"), ToolError, "compressed"),
    ],
)
def test_a_reply_that_cannot_be_used_says_why(call, site, reply, error, problem):
    site.pages["/"] = reply
    with pytest.raises(error, match=problem):
        call(fetch([site.host]), "fetch_page", url=site.url)


def test_a_compressed_body_is_not_unpacked_past_the_limit(call, site):
    site.pages["/"] = 200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(40 * 2**20))
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="limit of 2 MB"):
            call(fetch([site.host]), "fetch_page", url=site.url)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("hosts", [[], ["*"], ["https://example.com"], ["example.com:port"], ["a:b@example.com"], [""]])
def test_hosts_have_to_be_exact(hosts):
    with pytest.raises(InputError, match="exact hosts"):
        fetch(hosts)


def test_a_search_sends_its_words_as_text_and_lists_five_results(call, site):
    results = [{"url": f"https://example.com/{n}", "title": f"Page\n{n}", "content": "Text"} for n in range(9)]
    site.pages["/searx/search"] = 200, {}, json.dumps({"results": results}).encode()
    found = call(web_search(f"{site.url}/searx/"), "search_web", query="!!g :fr tea&format=csv!").split("\n\n")
    assert len(found) == 5 and found[0] == "Page 0\nhttps://example.com/0\nText"
    assert parse_qs(urlsplit(site.requests[0]).query) == {"q": ["g fr tea&format=csv!"], "format": ["json"]}


def test_a_search_that_fails_says_why_and_follows_no_redirect(call, site, other):
    for problem, reply in {
        "search.formats": (403, {}, b""),
        "302": (302, {"Location": other.url}, b""),
        "SearXNG's JSON": (200, HTML, b"<p>Hello"),
        "did not answer": (200, {}, b'{"results": [], "unresponsive_engines": [["one", "timeout"]]}'),
    }.items():
        site.pages["/search"] = reply
        with pytest.raises(ToolError, match=problem):
            call(web_search(site.url), "search_web", query="tea")
    assert other.requests == []

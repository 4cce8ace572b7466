"""Real git and ssh, through a proxy that the environment names as it does for Fleet."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.parse import quote, urlsplit

import pytest

from fleetns._git.access import Access
from fleetns._git.proxies import proxy_for
from fleetns._git.urls import parse
from tests.git.helpers import command_lines, content, failure, needs_proc
from tests.git.test_credentials import GitHub, with_user
from tests.support.authorities import Issued
from tests.support.forward_proxy import ELSEWHERE, serve_forward_proxy
from tests.support.gitservers import basic, serve_http, serve_https, serve_ssh

LOGIN = "corp\\robot", "pr0xy-s3cret/@:$(x)"
AUTHORITY = Issued("company", Issued("root"))
REMOTES = ["http", "https", "ssh", "app"]


@contextmanager
def remote(kind, repo):
    """Gives the way to a server that is, to all appearances, on another machine."""
    with {"http": serve_http, "ssh": serve_ssh}.get(kind, serve_https)(repo) as server:
        if kind == "ssh":
            hosts = server.known_hosts + server.known_hosts.replace(b"127.0.0.1", ELSEWHERE.encode())
            secret = {"ssh-privatekey": server.private_key, "known_hosts": hosts}
            access = Access(server.url, "kubernetes.io/ssh-auth", secret)
        else:
            access = GitHub(server).access if kind == "app" else Access(server.url, ca_bundle=server.ca_pem)
        yield replace(access, url=server.url.replace("127.0.0.1", ELSEWHERE))


@pytest.fixture
def company(tmp_path, monkeypatch):
    """Starts a proxy that wants a login, and names it in the environment."""

    def start(scheme, password=LOGIN[1]):
        tls = AUTHORITY.server().context(tmp_path) if scheme == "https" else None
        proxy = stack.enter_context(serve_forward_proxy(scheme, LOGIN, tls))
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, with_user(proxy.url, f"{quote(LOGIN[0])}:{quote(password, safe='')}"))
        monkeypatch.setenv("PROXY_CA_BUNDLE", AUTHORITY.pem.decode())
        return proxy

    with ExitStack() as stack:
        yield start


@needs_proc
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("kind", REMOTES)
def test_each_remote_through_each_proxy(kind, scheme, company, repo, clone):
    repo.write("large", os.urandom(1 << 19).hex())
    repo.commit()
    proxy, listed = company(scheme), []
    proxy.meanwhile = lambda: listed.extend(command_lines(""))
    with remote(kind, repo) as access:
        assert content(clone.fetch(access)) == "one"
    assert proxy.ports.count(urlsplit(access.url).port) >= 1 + (kind == "app")  # One is for the token.
    assert any(ELSEWHERE in line for line in listed)
    assert not [line for line in listed if "pr0xy-s3cret" in line or basic(*LOGIN)[6:] in line]


@pytest.mark.parametrize("kind", REMOTES)
def test_a_proxy_that_fails_is_named_without_its_login(kind, company, repo, clone, monkeypatch):
    def fetch():
        said = failure(clone.fetch, access)
        assert proxy.url in said
        assert "s3cret" not in said
        assert "robot" not in said
        return said

    with remote(kind, repo) as access:
        proxy = company("http", password="wrong-s3cret")
        assert "407" in fetch()
        proxy = company("https")
        monkeypatch.setenv("PROXY_CA_BUNDLE", "/etc/a/path/is/not/the/text.pem")
        assert "PROXY_CA_BUNDLE" in fetch()
        proxy.shutdown()
        proxy.server_close()
        assert "NO_PROXY" in fetch()
        monkeypatch.setenv("NO_PROXY", f"example.com, {ELSEWHERE}")
        assert content(clone.fetch(access)) == "one"


def test_the_bundle_also_vouches_for_what_an_inspecting_proxy_presents(repo, clone, monkeypatch):
    with remote("app", repo) as access:
        monkeypatch.setenv("PROXY_CA_BUNDLE", access.ca_bundle.decode())
        assert content(clone.fetch(replace(access, ca_bundle=None))) == "one"


@pytest.mark.parametrize("value", ["ftp://robot:s3cret@p", "http://robot:s3cret/x@p:3128", "http://p:99999"])
def test_a_malformed_proxy_is_neither_bypassed_nor_quoted(value, repo, clone, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", value)
    with remote("http", repo) as access:
        said = failure(clone.fetch, access)
    assert "HTTP_PROXY is not" in said
    assert "s3cret" not in said


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("https://h/r", {"HTTPS_PROXY": "http://a", "https_proxy": "b:1"}, "http://b:1"),
        ("https://h/r", {"HTTPS_PROXY": "https://a/", "https_proxy": ""}, "https://a:443"),
        ("https://h/r", {"HTTP_PROXY": "a"}, None),
        ("http://h/r", {"HTTPS_PROXY": "a"}, None),
        ("http://h/r", {"HTTP_PROXY": "a"}, "http://a:80"),
        ("http://h/r", {"all_proxy": "socks5://[::1]"}, "socks5://[::1]:1080"),
        ("git@h:r", {"HTTP_PROXY": "a", "HTTPS_PROXY": "b"}, "http://b:3128"),
        ("git@h:r", {"HTTP_PROXY": "a:1", "ALL_PROXY": "b"}, "http://a:1"),
    ],
)
def test_which_proxy(url, variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(parse(url))
    assert (proxy and proxy.origin) == expected


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.9 [::1]", "example.com"),
        ("a, *", "example.com 10.0.0.1", ""),
        ("Example.com", "example.com git.example.com:8443", "notexample.com"),
        (".example.com,*.example.org", "git.example.com git.example.org", "example.com example.org"),
        ("example.com:443,:8443", "example.com", "example.com:8443"),
        ("10.0.0.0/8,fd00::/8", "10.1.2.3 [fd00::1]", "11.0.0.1 example.com"),
        ("10.0.0.1:8443,fd00::1,[fd00::2]:443,0.3", "10.0.0.1:8443 [fd00::1] [fd00::2]", "10.0.0.1 10.0.0.3"),
    ],
)
def test_no_proxy_is_read_as_go_does(no_proxy, direct, proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "p")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    hosts = f"{direct} {proxied}".split()
    assert [host for host in hosts if proxy_for(parse(f"https://{host}/r"))] == proxied.split()

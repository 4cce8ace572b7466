"""Reaching remotes over real HTTP, HTTPS and SSH."""

import base64
import json
import os
import pwd
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from fleetns._git import githubapp
from fleetns._git.access import Access
from fleetns._git.urls import parse
from tests.git.helpers import command_lines, content, failure, needs_proc, push, until, wrap_git
from tests.support.gitservers import basic, private_pem, serve_http, serve_https, serve_ssh, ssh_key_pair

PASSWORD = "s3cr/et@:$(x) é"
IN_URL = "s3cr%2Fet%40%3A%24(x)%20%C3%A9"


def login(url, username="robot", password=PASSWORD, **options):
    secret = {"username": username.encode(), "password": password.encode()}
    return Access(url, "kubernetes.io/basic-auth", secret, **options)


def with_user(url, userinfo):
    return url.replace("://", f"://{userinfo}@")


@pytest.fixture
def server(repo):
    with serve_http(repo, auth=("robot", PASSWORD)) as server:
        yield server


@pytest.mark.parametrize("trusted", [False, True])
def test_passwords_and_tokens(server, clone, trusted):
    for auth, access in [
        (("robot", PASSWORD), login(server.url)),
        (("robot", PASSWORD), login(server.url, "\ufeffrobot\r\n", PASSWORD + "\n")),
        (("robot", PASSWORD), login(with_user(server.url, "other:stale"))),
        (("robot", PASSWORD), Access(with_user(server.url, f"robot:{IN_URL}"))),
        (("token", ""), login(server.url, "", "token")),
        (("token", ""), Access(with_user(server.url, "token"))),
    ]:
        server.auth = auth
        assert content(clone.fetch(replace(access, trusted=trusted))) == "one"


def test_wrong_credentials_are_named_but_not_shown(server, clone):
    for access in (
        Access(server.url),
        login(server.url, "a", "hunter2"),
        Access(with_user(server.url, "a:hunter2")),
    ):
        message = failure(clone.fetch, access)
        assert "wants other credentials" in message
        assert "hunter2" not in message + repr(access)


def test_what_a_server_says_is_made_safe(server, clone):
    said = f"ERR {PASSWORD} {basic('robot', PASSWORD)} \x1b[2J".encode()
    kind = {"Content-Type": "application/x-git-upload-pack-advertisement"}
    server.intercept = lambda request: (200, kind, b"%04x%s" % (len(said) + 4, said))
    message = failure(clone.fetch, login(server.url))
    assert "*** Basic ***" in message
    assert message.isprintable()


@needs_proc
def test_credentials_reach_no_command_line_file_or_trace(server, clone, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "trace"))
    server.hang = True
    with ThreadPoolExecutor() as pool:
        fetch = pool.submit(clone.fetch, Access(with_user(server.url, f"robot:{IN_URL}"), trusted=True))
        until(lambda: server.requests)
        running = command_lines(f"127.0.0.1:{server.server_port}")
        server.hang = False
    assert content(fetch.result()) == "one"
    assert running
    seen = " ".join(running).encode() + b"".join(
        file.read_bytes() for file in cache.rglob("*") if file.is_file()
    )
    assert b"s3cr" not in seen
    assert basic("robot", PASSWORD).split()[1].encode() not in seen
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize("kept_in", ["helper", "netrc", "environment"])
def test_only_the_operator_gets_the_users_own_credentials(server, clone, home, monkeypatch, kept_in):
    server.auth = ("me", "mine")
    if kept_in == "helper":
        (home / ".gitconfig").write_text("[credential]\nhelper = store\n")
        (home / ".git-credentials").write_text(with_user(server.origin, "me:mine") + "\n")
    elif kept_in == "netrc":
        (home / ".netrc").write_text("machine 127.0.0.1 login me password mine\n")
    else:
        monkeypatch.setenv(
            "GIT_CONFIG_PARAMETERS", f"'http.extraHeader=Authorization: {basic('me', 'mine')}'"
        )
    for access in (Access(server.url), login(server.url, trusted=True)):
        assert "wants other credentials" in failure(clone.fetch, access)
    assert basic("me", "mine") not in {request.authorization for request in server.requests}
    for url in (server.url, with_user(server.url, "me")):
        assert content(clone.fetch(Access(url, trusted=True))) == "one"


def test_nothing_prompts(server, clone, home, monkeypatch):
    (home / "ask").write_text(f"#!/bin/sh\ntouch {home}/asked\n")
    (home / "ask").chmod(0o755)
    (home / ".gitconfig").write_text(f"[core]\naskPass = {home}/ask\n")
    for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, str(home / "ask"))
    assert "wants other credentials" in failure(clone.fetch, Access(server.url, trusted=True))
    assert not (home / "asked").exists()


def redirect(server, old, new):
    def intercept(request):
        return (
            (301, {"Location": request.path.replace(old, new, 1)}, b"")
            if request.path.startswith(old)
            else None
        )

    server.intercept = intercept


@pytest.mark.parametrize("absolute", [False, True])
def test_credentials_follow_a_redirect_within_the_server(server, clone, repo, absolute):
    redirect(server, "/team/repo/", f"{server.origin if absolute else ''}/team/repo.git/")
    access = login(server.url.removesuffix(".git"))
    assert content(clone.fetch(access)) == "one"
    server.requests.clear()
    push(repo, "two")
    assert content(clone.fetch(access)) == "two"
    assert all(request.path.startswith("/team/repo.git/") for request in server.requests)


def test_credentials_follow_no_redirect_to_another_server(server, clone, repo):
    with serve_http(repo) as other:
        redirect(server, "/team/", f"{other.origin}/team/")
        for access in (login(server.url), Access(with_user(server.url, "a:b"), trusted=True)):
            assert "redirects" in failure(clone.fetch, access)
        assert not other.requests
        assert content(clone.fetch(Access(server.url))) == "one"


def test_a_redirect_loop_ends(server, clone):
    redirect(server, "/team/", "/team/")
    assert "redirects" in failure(clone.fetch, login(server.url))


def test_certificates(repo, clone, monkeypatch):
    with serve_https(repo) as server, serve_https(repo) as other:
        assert (
            content(clone.fetch(Access(server.url, ca_bundle=server.ca_pem.replace(b"\n", b"\r\n")))) == "one"
        )
        assert content(clone.fetch(Access(server.url, insecure_skip_tls_verify=True))) == "one"
        monkeypatch.setenv("GIT_SSL_NO_VERIFY", "1")
        for bundle in (None, other.ca_pem, b"not a certificate"):
            assert "caBundle" in failure(clone.fetch, Access(server.url, ca_bundle=bundle))


@pytest.mark.parametrize(
    ("url", "trusted", "cause"),
    [
        ("{path}", False, "local path"),
        ("file://{path}", False, "local path"),
        ("FILE://{path}", False, "not a valid git URL"),
        ("../repo", False, "local path"),
        ("git://127.0.0.1/repo", False, "not allowed"),
        ("ftp://127.0.0.1/repo", True, "not allowed"),
        ("ext::true", True, "not a valid git URL"),
        ("ssh://-oOption=x/repo", True, "not a valid git URL"),
        ("-oOption=x@127.0.0.1:repo", True, "not a valid git URL"),
        ("ssh://%2DoOption@127.0.0.1/repo", True, "not a valid git URL"),
        ("git@127.0.0.1:--option", True, "not a valid git URL"),
        ("ssh://git:hunter2@127.0.0.1/repo", True, "not a valid git URL"),
        ("https://127.0.0.1/a\nb", True, "not a valid git URL"),
        ("https://me:12/hunter2@127.0.0.1/repo", True, "percent-encode"),
        ("https://127.0.0.1/repo?token=hunter2", True, "not a valid git URL"),
        ("", True, "not a valid git URL"),
    ],
)
def test_urls_that_never_reach_git(repo, clone, tmp_path, monkeypatch, url, trusted, cause):
    wrap_git(tmp_path, monkeypatch, "exit 1")
    message = failure(clone.fetch, Access(url.format(path=repo.path), trusted=trusted))
    assert cause in message
    assert "hunter2" not in message
    assert message.isprintable()


def test_the_operator_may_give_a_relative_path(repo, clone, monkeypatch):
    monkeypatch.chdir(repo.path.parent)
    assert content(clone.fetch(Access("repo", trusted=True))) == "one"


def test_a_secret_of_no_known_format(server, clone):
    assert "Set its type" in failure(clone.fetch, Access(server.url, "Opaque", {"password": b"x"}))
    assert "no username and no password" in failure(clone.fetch, login(server.url, "", ""))


def ssh(server, key=None, known_hosts=None, **options):
    secret = {"ssh-privatekey": key or server.private_key, "known_hosts": known_hosts or b""}
    return Access(server.url, "kubernetes.io/ssh-auth", secret, **options)


def test_ssh(repo, clone, tmp_path, monkeypatch):
    scratch = tmp_path / "a temporary directory"
    scratch.mkdir()
    with serve_ssh(repo) as server:
        monkeypatch.setattr(tempfile, "tempdir", str(scratch))
        hosts, (other_key, other_public) = server.known_hosts, ssh_key_pair()
        impostor = hosts.split()[0] + b" " + other_public
        as_saved = server.private_key.strip().replace(b"\n", b"\r\n")
        assert content(clone.fetch(ssh(server, as_saved, hosts))) == "one"
        assert content(clone.fetch(replace(ssh(server), known_hosts=hosts))) == "one"
        for access, cause in [
            (
                replace(ssh(server, known_hosts=impostor), known_hosts=hosts),
                "host key is unknown or has changed",
            ),
            (ssh(server, known_hosts=b"elsewhere " + other_public), "host key is unknown or has changed"),
            (ssh(server), "no SSH host keys"),
            (ssh(server, other_key, hosts), "wants other credentials"),
            (ssh(server, b"not a key", hosts), "private key cannot be read"),
            (Access(server.url, known_hosts=hosts), "needs a private key"),
        ]:
            assert cause in failure(clone.fetch, access)
        assert not list(scratch.iterdir())


def test_ssh_as_the_user_set_it_up(repo, clone, home):
    with serve_ssh(repo) as server:
        (home / "key").touch(0o600)
        (home / "key").write_bytes(server.private_key)
        (home / "hosts").write_bytes(server.known_hosts)
        command = f"ssh -F /dev/null -i {home}/key -o UserKnownHostsFile={home}/hosts"
        (home / ".gitconfig").write_text(f"[core]\nsshCommand = {command}\n")
        assert content(clone.fetch(Access(server.url, trusted=True))) == "one"
        (home / "hosts").write_text("")
        assert "host key is unknown" in failure(clone.fetch, Access(server.url, trusted=True))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can take a uid that has no passwd entry")
@pytest.mark.skipif(
    not any(Path("/usr").glob("lib*/*/libnss_wrapper.so")), reason="nss_wrapper is not installed"
)
def test_ssh_under_a_uid_with_no_passwd_entry(repo):
    uid = min(set(range(54321, 55000)) - {user.pw_uid for user in pwd.getpwall()})
    script = f"""if True:
        import os, pathlib, sys, tempfile, git
        from fleetns._git.clone import Access, Clone
        os.setgid({uid}); os.setuid({uid})
        url, key, hosts = eval(input())
        with tempfile.TemporaryDirectory() as cache:
            access = Access(url, "kubernetes.io/ssh-auth", {{"ssh-privatekey": key}}, hosts)
            print(Clone(pathlib.Path(cache)).fetch(access).sha)
    """
    with serve_ssh(repo) as server:
        given = repr((server.url, server.private_key, server.known_hosts))
        environment = {"PATH": os.environ["PATH"]}
        done = subprocess.run(
            [sys.executable, "-c", script],
            input=given,
            text=True,
            capture_output=True,
            cwd="/",
            env=environment,
        )
    assert done.stdout.strip() == repo.git("rev-parse", "HEAD"), done.stderr


class GitHub:
    """Stands in for the token endpoint, and checks the signed claims as GitHub documents them."""

    def __init__(self, server):
        self.server, self.issued = server, 0
        self.key = rsa.generate_private_key(65537, 2048)
        secret = dict(zip(githubapp.KEYS, (b"12\n", b"34\n", private_pem(self.key)), strict=True))
        self.access = Access(server.url, "Opaque", secret, ca_bundle=server.ca_pem)
        server.auth, server.intercept = ("nobody", "yet"), self.answer

    def answer(self, request):
        if (request.method, request.path) != ("POST", "/api/v3/app/installations/34/access_tokens"):
            return None
        signed, _, signature = request.authorization.removeprefix("Bearer ").rpartition(".")
        header, claims = (json.loads(self.decode(part)) for part in signed.split("."))
        self.key.public_key().verify(
            self.decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        if (header["alg"], claims["iss"]) != ("RS256", "12"):
            return 401, {}, b"{}"
        assert claims["iat"] < time.time() < claims["exp"] < time.time() + 600
        self.issued += 1
        self.server.auth = ("x-access-token", f"ghs_{self.issued}")
        return 201, {}, json.dumps({"token": self.server.auth[1]}).encode()

    @staticmethod
    def decode(part):
        return base64.urlsafe_b64decode(part + "==")


@pytest.fixture
def github(repo):
    with serve_https(repo) as server:
        yield GitHub(server)


def test_a_github_apps_token_is_kept_until_refused_or_old(github, clone, monkeypatch):
    for _ in range(2):
        assert content(clone.fetch(github.access)) == "one"
    assert github.issued == 1
    github.server.auth = ("x-access-token", "revoked")
    assert "wants other credentials" in failure(clone.fetch, github.access)
    monkeypatch.setattr(githubapp, "TOKEN_REUSE", 0)
    for issued in (2, 3):
        clone.fetch(github.access)
        assert github.issued == issued


def test_a_github_app_that_is_set_up_wrongly(github, clone, monkeypatch):
    def fetch(**keys):
        return failure(clone.fetch, replace(github.access, secret={**github.access.secret, **keys}))

    assert "HTTP 401" in fetch(github_app_id=b"99")
    assert "not a number" in fetch(github_app_installation_id=b"34/../x")
    assert "not an RSA private key" in fetch(github_app_private_key=b"nonsense")
    assert "cannot be reached" in failure(clone.fetch, replace(github.access, ca_bundle=None))
    for answer in (b"<html>", b"[]", b'{"token": "\\ud800"}'):
        github.server.intercept = lambda request, answer=answer: (200, {}, answer)
        assert "did not answer as GitHub does" in fetch()
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    assert "fleetns[identity]" in fetch()


def test_abort_does_not_wait_for_github(github, clone):
    github.server.hang = True
    with ThreadPoolExecutor() as pool:
        fetch = pool.submit(failure, clone.fetch, github.access)
        until(lambda: github.server.requests)
        clone.abort()
        assert "stopping" in fetch.result(30)


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://GitHub.com/a/b", "https://api.github.com"),
        ("https://acme.ghe.com/a/b", "https://api.acme.ghe.com"),
        ("https://git.example.com:8443/a/b", "https://git.example.com:8443/api/v3"),
    ],
)
def test_where_githubs_api_is(url, api):
    assert githubapp.api_url(parse(url)) == api

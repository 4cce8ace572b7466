import copy
import json
import random
import tracemalloc
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from fleetns._model.problems import FleetnsError
from fleetns._sidecar.webhook import MAX_BODY, parse_push
from tests.support.webhooks import PROVIDERS, SECRET, delivery, headers, payload

URL = "https://git.example.com/team/repo"
KEYS = {key: value.encode() for key, value in SECRET.items()}
each_provider = pytest.mark.parametrize("provider", PROVIDERS)


def parse(provider, document):
    body = json.dumps(document).encode()
    return parse_push(headers(provider, body), body)


@each_provider
@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_a_genuine_push(provider, case):
    sent, body = delivery(provider, URL)
    push = parse_push({case(name): value for name, value in sent.items()}, body)
    assert push.concerns(URL, "master", "")
    assert push.is_authentic(KEYS)
    assert push.is_authentic({key: value + b"\n" for key, value in KEYS.items()})
    assert not any(value in repr(push) for value in SECRET.values())


@each_provider
def test_wrong_missing_and_empty_credentials(provider):
    push = parse_push(*delivery(provider, URL))
    own = [key for key in KEYS if key == provider or (provider, key[:5]) == ("azure-devops", "azure")]
    assert push.is_authentic({key: KEYS[key] for key in own})
    for key in own:
        assert not push.is_authentic(KEYS | {key: b"other"})
        assert not push.is_authentic({name: value for name, value in KEYS.items() if name != key})
    assert not parse_push(*delivery(provider, URL, secret=None)).is_authentic(KEYS)
    assert not parse_push(*delivery(provider, URL, secret=dict.fromkeys(SECRET, "é"))).is_authentic(KEYS)
    for sent in (None, dict.fromkeys(SECRET, "")):
        for blank in (b"", b"\n", b"{}"):
            assert not parse_push(*delivery(provider, URL, secret=sent)).is_authentic(
                dict.fromkeys(KEYS, blank)
            )


@pytest.mark.parametrize("provider", ["github", "gogs", "bitbucket-server"])
def test_a_signature_covers_the_body(provider):
    sent, body = delivery(provider, URL)
    assert not parse_push(sent, body.replace(b"master", b"main")).is_authentic(KEYS)


def test_bitbuckets_uuid_as_its_settings_show_it():
    assert parse_push(*delivery("bitbucket", URL)).is_authentic({"bitbucket": b"{%s}" % KEYS["bitbucket"]})


@pytest.mark.parametrize("provider", ["github", "gogs"])
def test_github_signs_a_form_and_gitea_the_json_in_it(provider):
    document = json.dumps(payload(provider, URL, "refs/heads/a+b=é%_1"), ensure_ascii=False, indent=1)
    body = urlencode({"payload": document}).encode()
    sent = headers(provider, body if provider == "github" else document.encode())
    push = parse_push(sent | {"Content-Type": "application/x-www-form-urlencoded"}, body)
    assert push.concerns(URL, "a+b=é%_1", "")
    assert push.is_authentic(KEYS)


@pytest.mark.parametrize(
    "sent",
    [
        {},
        {"X-GitHub-Event": "ping"},
        {"X-Gogs-Event": "create", "X-GitHub-Event": "create"},
        {"X-Gitlab-Event": "Merge Request Hook"},
        {"X-Event-Key": "diagnostics:ping"},
        {"X-Event-Key": "pullrequest:created", "X-Hook-UUID": "x"},
        {"X-VSS-SubscriptionId": "x"},
    ],
)
def test_other_events(sent):
    assert parse_push(sent, b'{"eventType": "git.pullrequest.created"}') is None


@each_provider
@pytest.mark.parametrize(
    ("ref", "branch", "revision", "concerned"),
    [
        ("refs/heads/team/a", "team/a", "", True),
        ("refs/heads/team/a", "a", "", False),
        ("refs/heads/Main", "main", "", False),
        ("refs/heads/any", "", "", True),
        ("refs/tags/v1", "", "", True),
        ("refs/tags/v1", "v1", "", False),
        ("refs/tags/v1", "main", "v1", True),
        ("refs/tags/v1", "", "refs/tags/v1", True),
        ("refs/heads/main", "", "main", True),
        ("refs/heads/main", "main", "v1", False),
        ("refs/heads/main", "", "5" * 40, False),
    ],
)
def test_which_refs_count(provider, ref, branch, revision, concerned):
    assert parse_push(*delivery(provider, URL, ref)).concerns(URL, branch, revision) is concerned


def test_every_change_counts():
    cloud, server, azure = (payload(name, URL) for name in ("bitbucket", "bitbucket-server", "azure-devops"))
    cloud["push"]["changes"].append({"new": None, "old": {"type": "branch", "name": "second"}})
    server["changes"].append({"ref": {"id": "refs/heads/second"}})
    azure["resource"]["refUpdates"].append({"name": "refs/heads/second"})
    for provider, document in (("bitbucket", cloud), ("bitbucket-server", server), ("azure-devops", azure)):
        assert parse(provider, document).concerns(URL, "second", "")


SPELLINGS = [
    [
        URL,
        "http://me:token@GIT.example.com:8443/Team/Repo.git/",
        "git@git.example.com:team/repo.git",
        "ssh://git@git.example.com:2222/team/repo",
    ],
    [f"{URL}2"],
    [f"{URL}/sub"],
    ["https://git.example.com/other/team/repo"],
    ["https://git.example.com.example.org/team/repo"],
    ["https://github.com/team/repo", "ssh://git@ssh.github.com:443/team/repo.git"],
    [
        "https://org@dev.azure.com/org/My%20Project/_git/repo",
        "https://org.visualstudio.com/My Project/_git/repo",
        "https://org.visualstudio.com/DefaultCollection/My%20Project/_git/repo",
        "https://dev.azure.com/org/DefaultCollection/My%20Project/_git/repo",
        "git@ssh.dev.azure.com:v3/org/My%20Project/repo",
        "org@vs-ssh.visualstudio.com:v3/org/My%20Project/repo",
    ],
    ["https://dev.azure.com/org/_git/repo", "https://dev.azure.com/org/repo/_git/repo"],
    ["file:///srv/repo"],
]


def test_spellings_of_a_url():
    for group in SPELLINGS:
        for sent in group:
            push = parse_push(*delivery("github", sent))
            assert [url for urls in SPELLINGS for url in urls if push.concerns(url, "", "")] == group
            assert not push.concerns("/srv/repo", "", "")


def test_ssh_at_another_address():
    document = payload("bitbucket-server", "https://example.com/scm/team/repo.git")
    document["repository"]["links"]["clone"].append(
        {"name": "ssh", "href": "ssh://ssh.example.com/team/repo.git"}
    )
    assert parse("bitbucket-server", document).concerns("git@ssh.example.com:team/repo", "master", "")


MALFORMED = {
    "is not JSON": [b"", b"{", b"\xff\xfe", b"payload=%", b'{"a": ' + b"9" * 5000 + b"}"],
    "is not a JSON object": [b"[]", b"null"],
    "nested too deeply": [b"[" * 150_000, b'{"a":' * 150_000, b"payload=" + b"%5B" * 150_000],
    "limit of 200,000 values": [b'{"a": [' + b"[]," * 200_000 + b"0]}"],
    "larger than the limit": [b" " * MAX_BODY + b"{}"],
    "names no repository": [b"{}", b'{"ref": "a", "repository": {"html_url": "https://["}}'],
    "names no branch": [b'{"ref": 1, "repository": {"html_url": "https://example.com/a"}}'],
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_malformed_payloads(cause):
    for body in MALFORMED[cause]:
        with pytest.raises(FleetnsError, match=cause):
            parse_push({"X-GitHub-Event": "push"}, body)


def test_a_push_of_very_many_files_fits():
    commit = {"modified": [f"clusters/production/app-{number}/fleet.yaml" for number in range(20_000)]}
    document = payload("github", URL) | {"commits": [commit], "head_commit": commit}
    assert parse("github", document).concerns(URL, "master", "")


@pytest.mark.parametrize("escape", [b"%41", b"%"])
def test_a_form_full_of_escapes_takes_little_memory(escape):
    body = (b"payload=" + escape * MAX_BODY)[:MAX_BODY]
    tracemalloc.start()
    try:
        with pytest.raises(FleetnsError, match="is not JSON"):
            parse_push({"X-GitHub-Event": "push"}, body)
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_BODY
    finally:
        tracemalloc.stop()


ODD = [
    None,
    True,
    1.5,
    "",
    "\ud800",
    "\0",
    "a:" * 3000,
    "https://[",
    "ssh://@:/%",
    [],
    [None],
    [[]],
    {},
    {"a": 1},
]


def mutate(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        value = copy.copy(value)
        place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = mutate(value[place], rng)
        return value
    if isinstance(value, str) and rng.random() < 0.6:
        at = rng.randint(0, len(value))
        return value[:at] + rng.choice("/:@%[]?#. \n\0é\udc80") + value[at + rng.randint(0, 3) :]
    return rng.choice(ODD)


def fuzz_once(rng):
    """Nothing but FleetnsError may escape, and nothing may pass for a secret that was not used."""
    provider, url = rng.choice(PROVIDERS), rng.choice(rng.choice(SPELLINGS))
    text = json.dumps(mutate(payload(provider, url), rng))
    body = bytearray((urlencode({"payload": text}) if rng.random() < 0.2 else text).encode())
    for _ in range(rng.choice([0, 0, 1, 4])):
        body[rng.randrange(len(body))] = rng.randrange(256)
    sent = headers(provider, bytes(body))
    name = rng.choice(list(sent))
    sent[name] = str(mutate(sent[name], rng))
    with suppress(FleetnsError):
        if push := parse_push(sent, bytes(body)):
            push.concerns(str(mutate(url, rng)), "master", "")
            assert not push.is_authentic(dict.fromkeys(KEYS, rng.choice([b"", b"other", b"\xff"])))
            return True
    return False


def test_fuzzed_deliveries():
    rng = random.Random(1)
    assert sum(fuzz_once(rng) for _ in range(3000)) > 100

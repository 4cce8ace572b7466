"""Patches, held to the real git."""

import os

import pytest

from fleetns._audit.suggest.patches import patch
from tests.support.repos import Repo

NAMES = ["plain", "a b", "é", 'q"\\', "tab\t", "new\nline", "\x1b[2J", "-x", "a b/é", os.fsdecode(b"\xff")]
CHANGES = [
    (b"a\nb\n", b"a\nb\nc\n"),
    (b"\xef\xbb\xbfa\r\nb\r\n", b"\xef\xbb\xbfa\r\nx\r\nb\r\n"),
    (b"a\nb", b"a\nb\nc"),
    (b"a\r\nb", b"a\r\nb\r\nc"),
    (b"a\nb", b"x\na\nb"),
    (b"a\rb\x0c\xc2\x85\r", b"a\rc\rb\x0c\xc2\x85\r"),
    (b"", b"a\n"),
    (b"-- a\n++ b\n\\ c\n\n", b"-- a\n++ b\nx\n\\ c\n\n"),
    (b"\n".join(b"%d" % n for n in range(20)), b"\n".join(b"%d" % (n % 17) for n in range(-1, 20))),
]


def test_git_applies_it_byte_for_byte(tmp_path):
    repo = Repo(tmp_path)
    files = {f"{name}/{n}": change for name in NAMES for n, change in enumerate(CHANGES)}
    for path, (old, _) in files.items():
        repo.write(path, old)
    repo.git("apply", stdin=b"".join(patch(path, *change) for path, change in files.items()))
    assert {path: (tmp_path / path).read_bytes() for path in files} == {
        p: new for p, (_, new) in files.items()
    }


def test_names_are_written_as_git_writes_them(tmp_path):
    repo = Repo(tmp_path)
    paths = sorted((f"{name}/fleet.yaml" for name in NAMES), key=os.fsencode)
    for content in ("a\n", "b\n"):
        for path in paths:
            repo.write(path, content)
        repo.commit()
    theirs = [line for line in repo.git("diff", "HEAD~").split("\n") if not line.startswith("index ")]
    assert b"".join(patch(path, b"a\n", b"b\n") for path in paths).decode("ascii").split("\n")[:-1] == theirs


@pytest.mark.parametrize("setting", ["core.autocrlf=true", "core.autocrlf=input", "core.autocrlf=false"])
def test_a_checkout_with_crlf_keeps_it(tmp_path, setting):
    repo, (old, new) = Repo(tmp_path), CHANGES[1]
    repo.write("fleet.yaml", old)
    repo.git("-c", setting, "add", ".")
    repo.git("-c", setting, "apply", stdin=patch("fleet.yaml", old, new))
    assert (tmp_path / "fleet.yaml").read_bytes() == new

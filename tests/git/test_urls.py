import pytest

from fleetns._git.access import Access
from fleetns._git.urls import is_url, redact


@pytest.mark.parametrize(
    "text",
    ["https://example.com/a", "ssh://[::1]:22/a", "git@example.com:a/b.git", "alias:a", "file:///srv/a"],
)
def test_urls(text):
    assert is_url(text)


@pytest.mark.parametrize("text", ["", ".", "bundles", "/srv/a:b", "./a:b", "a@b", "example.com/a"])
def test_paths(text):
    assert not is_url(text)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@example.com/a", "https://example.com/a"),
        ("https://secret@example.com/a", "https://example.com/a"),
        ("https://me:se/c@r?et@example.com/a", "https://example.com/a"),
        ("https://example.com/a?token=secret", "https://example.com/a"),
        (" HTTPS://secret@example.com/a", " HTTPS://example.com/a"),
        ("ssh://me:secret@example.com/a", "ssh://example.com/a"),
        ("me:secret@example.com/a", "example.com/a"),
        ("ssh://git@example.com:22/a", None),
        ("git@example.com:a/b.git", None),
        ("file:///srv/a@b", None),
        ("/srv/a@b", None),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == (shown or url)


def test_access_is_a_value_that_keeps_its_secrets():
    def make(password):
        return Access("https://token@example.com/a", "kubernetes.io/basic-auth", {"password": password})

    assert len({make(b"hunter2"), make(b"hunter2"), make(b"rotated")}) == 2
    assert "hunter2" not in repr(make(b"hunter2")) and "token" not in repr(make(b""))

"""Git URLs: telling them from paths, taking them apart, and showing them without credentials."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_HOST = r"(?P<host>\[[0-9A-Fa-f:.]+\]|\w[\w.-]*)"
_AFTER_SCHEME = re.compile(rf"(?:(?P<userinfo>[^/]*)@)?{_HOST}(?::(?P<port>[0-9]{{0,5}}))?(?P<path>/.*)?")
_SCP_STYLE = re.compile(rf"(?:(?P<userinfo>[^/:]*)@)?{_HOST}:(?P<path>(?!:).+)")
_SSH_SCHEMES = ("ssh", "git+ssh", "ssh+git")


@dataclass(frozen=True, slots=True)
class Address:
    """A URL that names a host. The scp style, `user@host:path`, has the scheme `ssh`."""

    scheme: str
    host: str
    port: str
    path: str
    user: str = field(repr=False)
    password: str | None = field(repr=False)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")


def is_url(text: str) -> bool:
    """Whether git would take `text` for a URL and not a path: it has a colon before any slash."""
    return re.match(r"[^/:]+:.", text, re.DOTALL) is not None


def parse(url: str) -> Address | None:
    """None for a path, a `file://` URL and anything malformed."""
    if prefix := _SCHEME.match(url):
        scheme, match = prefix[1].lower(), _AFTER_SCHEME.fullmatch(url, prefix.end())
    else:
        scheme, match = "ssh", _SCP_STYLE.fullmatch(url)
    if not match or scheme == "file" or not url.isprintable():
        return None
    parts = match.groupdict("")
    user, colon, password = parts["userinfo"].partition(":")
    return Address(
        scheme="ssh" if scheme in _SSH_SCHEMES else scheme,
        host=parts["host"].lower(),
        port=parts.get("port", ""),
        path=parts["path"],
        user=unquote(user),
        password=unquote(password) if colon else None,
    )


def redact(url: str) -> str:
    """The URL without credentials. Over HTTP the user name goes too, since it is often a token."""
    prefix = _SCHEME.search(url)
    start = prefix.end() if prefix else 0
    scheme = prefix[1].lower() if prefix else "ssh"
    if scheme == "file" or not is_url(url):
        return url
    # Up to the last "@", so that a password with an unescaped "/" or "@" is covered.
    userinfo, at, rest = url[start:].rpartition("@")
    if at and scheme in _SSH_SCHEMES and ":" not in userinfo:
        return url
    return url[:start] + rest.partition("?")[0]

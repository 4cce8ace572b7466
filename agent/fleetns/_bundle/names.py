"""The name that Fleet gives a bundle."""

import posixpath
import re
from hashlib import md5

_MAX_LENGTH = 53
_FINISHED = re.compile(r"[a-z0-9]+([-/][a-z0-9]+)*")


def bundle_name(repo: str, path: str, options: str = "") -> str:
    """`options` is the file that a `spec.bundles` entry names, relative to `path`."""
    if not options and len(plain := f"{repo}/{path}") <= _MAX_LENGTH and _FINISHED.fullmatch(plain):
        return plain.replace("/", "-")
    stem = re.sub(r"\.[^./]*$", "", options)
    identifier = posixpath.normpath("/".join(filter(None, (repo, path, stem))))
    name = identifier.replace("/", "-")
    if re.search("[^a-z0-9-]", name):
        name += f"-{_digest(name)[:8]}"
    # Go lowers U+0130 to a bare i, where Python adds a combining dot.
    name = re.sub("[^a-z0-9]+", "-", name.replace("\u0130", "i").lower()).strip("-")
    if not name:
        return _digest(identifier)[:24]
    if len(name) > _MAX_LENGTH:
        return f"{name[: _MAX_LENGTH - 6].removesuffix('-')}-{_digest(name)[:5]}"
    return name


def _digest(text: str) -> str:
    return md5(text.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()

"""The names that GitRepos, HelmOps and plain Bundles have as repos. They are stored, so they never change."""

import re

MAPPED = "mapped."
_PREFIXES = {"GitRepo": "", "HelmOp": "helmop.", "Bundle": "bundle."}

_MAPPING = "repo from a BundleNamespaceMapping"
# A GitRepo's name may start as theirs do. Its bundles are not named as the rest of it.
_OTHER_ORIGINS = {
    "HelmOp": r"helmop\.(?P<helmop>.*)/(?P=helmop)$",
    "plain Bundle": r"bundle\.(?P<bundle>.*)/(?P=bundle)$",
    _MAPPING: r"mapped\.[^./]+\.",
}
ORIGINS = {"GitRepo": f"(?!{'|'.join(_OTHER_ORIGINS.values())})", **_OTHER_ORIGINS}
"""What a repo can come from, with a regular expression for the start of `repo/bundle`."""


def origin(kind: str, *, is_mapped: bool) -> str:
    """Its key in `ORIGINS`."""
    return _MAPPING if is_mapped else "plain Bundle" if kind == "Bundle" else kind


def is_outside_git(repo: str, bundle: str) -> bool:
    """Whether the bundle is a HelmOp or a plain Bundle."""
    return bool(re.fullmatch(rf"(mapped\.[^.]+\.)?(helmop|bundle)\.{re.escape(bundle)}", repo))


def repo_name(kind: str, name: str, mapped_from: str = "") -> str:
    """`mapped_from` is its namespace, if that is not the Cluster's. A tenant there cannot pose as another."""
    return f"{f'{MAPPED}{mapped_from}.' if mapped_from else ''}{_PREFIXES[kind]}{name}"

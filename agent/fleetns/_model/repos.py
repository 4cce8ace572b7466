"""The names that GitRepos, HelmOps and plain Bundles have as repos. They are stored, so they never change."""

import re

MAPPED = "mapped."
_PREFIXES = {"GitRepo": "", "HelmOp": "helmop.", "Bundle": "bundle."}

ORIGINS = {
    "GitRepo": r"(?!(helmop|bundle|mapped)\.)",
    "HelmOp": r"helmop\.",
    "plain Bundle": r"bundle\.",
    "repo from a BundleNamespaceMapping": re.escape(MAPPED),
}
"""What a repo can come from, with a regular expression for the start of its name."""


def repo_name(kind: str, name: str, mapped_from: str = "") -> str:
    """`mapped_from` is its namespace, if that is not the Cluster's. A tenant there cannot pose as another."""
    return f"{f'{MAPPED}{mapped_from}.' if mapped_from else ''}{_PREFIXES[kind]}{name}"

"""Files that come with the package."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parents[1]
_IN_CHECKOUT = {"bundles": "bundles", "crds": "deploy/crds"}


def shipped(name: Literal["bundles", "crds"]) -> Path:
    """A wheel has them inside the package. An editable install leaves them in the checkout."""
    packaged = _PACKAGE / "_data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / _IN_CHECKOUT[name]

"""Files that come with the package."""

from fleetns._api.shipped import shipped

__all__ = ["shipped"]

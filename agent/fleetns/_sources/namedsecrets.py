"""The Secrets of a Fleet workspace that something names. Of the rest, only the metadata is downloaded."""

from collections.abc import Iterable, Iterator

from fleetns._config.configuration import Configuration
from fleetns._kube.client import Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._sources.essentials import essentials
from fleetns._sources.secrets import DEFAULT_CREDENTIAL, WEBHOOK


def secret_names(namespace: str, configurations: Iterable[Configuration]) -> frozenset[str]:
    named = (name for each in configurations for name in _named_in(namespace, each))
    return frozenset({DEFAULT_CREDENTIAL, WEBHOOK, *filter(None, named)})


def _named_in(namespace: str, configuration: Configuration) -> Iterator[str]:
    for repo in configuration.repos:
        if repo.governs(namespace):
            yield from (repo.spec.client_secret_name, repo.spec.webhook_secret)
    yield from (each.git_repo.default_client_secret_name for each in configuration.policies)
    yield from (each.default_client_secret_name for each in configuration.restrictions)


class NamedSecrets:
    """One watch serves for all, however many are named."""

    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube = kube
        self._path = f"/api/v1/namespaces/{namespace}/secrets"
        self._fetched: dict[str, tuple[str, Json]] = {}
        """Each with its resourceVersion, so that a mirror for more names fetches only those."""

    def mirror(self, names: frozenset[str]) -> Mirror[Json]:
        """Any other Secret is empty in it."""
        earlier = self._fetched.copy()
        self._fetched = fetched = {name: earlier[name] for name in names & earlier.keys()}

        def convert(listed: Json) -> Json:
            name, version = listed["metadata"]["name"], listed["metadata"]["resourceVersion"]
            if name not in names:
                return {}
            if name not in fetched or fetched[name][0] != version:
                fetched[name] = version, self._fetch(name)
            return fetched[name][1]

        return Mirror(self._kube, self._path, convert, metadata_only=True)

    def _fetch(self, name: str) -> Json:
        # The documented rights are list and watch, without get.
        pages = self._kube.pages(self._path, {"fieldSelector": f"metadata.name={name}"})
        return next((essentials("Secret", each) for page in pages for each in page["items"]), {})

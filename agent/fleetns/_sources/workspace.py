"""The objects of one Fleet namespace, less the status that Fleet keeps rewriting."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import API_VERSION
from fleetns._config.schema import Document
from fleetns._config.unread import holds_of_bundle
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._model.holds import Hold, PruneKind
from fleetns._model.problems import FleetnsError, usage
from fleetns._sources.upstream import advised

# A workspace also holds kubeconfigs and Helm values, which are none of our business.
_SECRET_KEYS = frozenset(
    {
        *("username", "password", "ssh-privatekey", "known_hosts"),
        *("github_app_id", "github_app_installation_id", "github_app_private_key"),
        *("github", "gitlab", "gogs", "bitbucket", "bitbucket-server", "azure-username", "azure-password"),
    }
)


class Workspace:
    def __init__(self, kube: Kube, namespace: str, flags: Flags) -> None:
        root = f"/apis/{API_VERSION}/namespaces/{namespace}"

        def fleet(plural: str, kind: str, *, optional: bool = False) -> Mirror[Json]:
            return Mirror(kube, f"{root}/{plural}", partial(_essentials, kind), optional=optional)

        def unread(plural: str, kind: str) -> Mirror[list[Hold]]:
            not_from_git = {"labelSelector": "!fleet.cattle.io/repo-name"} if kind == "Bundle" else {}
            convert = partial(_holds, kind)
            return Mirror(kube, f"{root}/{plural}", convert, params=not_from_git, optional=True)

        self._namespace, self._flags = namespace, flags
        # Policies are listed after the GitRepos, so that none is seen without the policy that preceded it.
        self._objects = {
            "GitRepo": fleet("gitrepos", "GitRepo"),
            "Policy": fleet("policies", "Policy", optional=True),
            "GitRepoRestriction": fleet("gitreporestrictions", "GitRepoRestriction", optional=True),
            "Cluster": fleet("clusters", "Cluster"),
            "ClusterGroup": fleet("clustergroups", "ClusterGroup"),
            "Secret": Mirror(kube, f"/api/v1/namespaces/{namespace}/secrets", _credentials),
        }
        kinds = {"HelmOp": "helmops", "Bundle": "bundles"} if flags.prune_leftovers else {}
        self._unread = {kind: unread(plural, kind) for kind, plural in kinds.items()}
        self.mirrors: dict[str, Mirror[Any]] = {**self._objects, **self._unread}

    @property
    def listed_at(self) -> float:
        return self._objects["GitRepo"].listed_at

    def read(self, files: Configuration) -> Configuration:
        for kind, mirror in self.mirrors.items():
            try:
                mirror.load()
            except ApiError as error:
                if kind in self._objects:
                    raise self._unreadable(kind, error) from error
        if not any(mirror.snapshot() for mirror in self.mirrors.values()):
            message = f"Fleet has no GitRepo, Cluster or anything else in the namespace {self._namespace}"
            raise usage(message, "Check --from-fleet. It is usually fleet-default or fleet-local.")
        return self.over(files)

    def relist(self, trusted_from: float) -> None:
        for kind, mirror in self.mirrors.items():
            if kind == "GitRepo" or mirror.listed_at <= trusted_from:
                mirror.relist()

    def is_listed(self, since: float) -> bool:
        """Raises for a kind that cannot be read: a Policy that is not known is not an absent one."""
        listed = True
        for kind, mirror in self._objects.items():
            try:
                listed &= mirror.is_listed(since)
            except ApiError as error:
                raise self._unreadable(kind, error) from error
        return listed

    def over(self, files: Configuration) -> Configuration:
        objects = (each for mirror in self._objects.values() for each in mirror.snapshot().values())
        return replace(files.with_objects(objects), holds=(*files.holds, *self._unread_holds()))

    def _unread_holds(self) -> Iterator[Hold]:
        for kind, mirror in self._unread.items():
            yield from (hold for holds in mirror.snapshot().values() for hold in holds)
            if mirror.trouble or not mirror.listed_at:
                cause = f"a {kind} may declare it, and fleetns cannot list those in {self._namespace}"
                remedy = "Let it list and watch helmops and bundles there."
                yield Hold(cause=cause, remedy=remedy, kinds=PruneKind.LEFTOVER)

    def _unreadable(self, kind: str, error: ApiError) -> FleetnsError:
        problem = advised(error.problems[0], self._flags)
        remedy = (
            "Is Fleet installed there? See --upstream-kubeconfig." if error.status == 404 else problem.remedy
        )
        message = f"cannot read Fleet's {kind} objects in {self._namespace}: {problem.message}"
        return FleetnsError(replace(problem, message=message, remedy=remedy))


def only(mapping: Json | None, wanted: Container[str]) -> Json:
    return {key: value for key, value in (mapping or {}).items() if key in wanted}


def _holds(kind: str, obj: Json) -> list[Hold]:
    return holds_of_bundle(kind, Document(obj))


def _essentials(kind: str, obj: Json) -> Json:
    kept = (
        ("name", "namespace", "labels", "annotations")
        if kind.startswith("Cluster")
        else ("name", "namespace")
    )
    status = only(obj.get("status"), ("commit", "webhookCommit"))
    slim = {**obj, "apiVersion": API_VERSION, "kind": kind, "metadata": only(obj["metadata"], kept)}
    slim.pop("status", None)
    return {**slim, "status": status} if kind == "GitRepo" else slim


def _credentials(secret: Json) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": only(secret["metadata"], ("name", "namespace")),
        "type": secret.get("type", ""),
        "data": only(secret.get("data"), _SECRET_KEYS),
    }

"""Secrets for git and for webhooks: from the configuration, else from the cluster."""

import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fleetns._config.configuration import Configuration
from fleetns._config.flags import FLEET_NAMESPACE, Flags
from fleetns._config.fleet import GitRepo, Secret
from fleetns._git.access import Access
from fleetns._git.urls import parse
from fleetns._kube.connections import Connections
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._sources.specs import RepoSpec
from fleetns._sources.upstream import advised

_log = logging.getLogger("fleetns.webhook")

DEFAULT_CREDENTIAL = "gitcredential"
WEBHOOK = "gitjob-webhook"

_WebhookSecret = Mapping[str, bytes] | None

# Anybody can send a delivery, so one must not cost a request to the API server.
_WEBHOOK_SECRET_SECONDS = 10.0
_RANCHER = "cattle-system"
_RANCHER_AUTHORITIES = {"tls-ca": "cacerts.pem", "tls-ca-additional": "ca-additional.pem"}


class Secrets:
    def __init__(self, flags: Flags, configuration: Configuration, connections: Connections) -> None:
        self._flags = flags
        self._configuration = configuration
        self._connections = connections
        self._lock = threading.Lock()
        self._for_webhooks: dict[tuple[str, str], tuple[_WebhookSecret | FleetnsError, float]] = {}

    def access(self, spec: RepoSpec) -> Access:
        assert spec.admitted
        repo, address = spec.admitted.repo, parse(spec.source)
        access = Access(
            spec.source,
            ca_bundle=repo.spec.ca_bundle or self._rancher_authority(spec.source),
            insecure_skip_tls_verify=repo.spec.insecure_skip_tls_verify,
            trusted=spec.trusted,
        )
        if not (spec.uses_secret and address):
            return access
        if repo.spec.client_secret_name:
            secret: Secret | None = self._required(repo.metadata.namespace, repo.spec.client_secret_name)
        else:
            secret = self._optional(repo.metadata.namespace, DEFAULT_CREDENTIAL)
        if secret is None:
            return access
        known_hosts = None
        if address.scheme == "ssh" and not secret.values.get("known_hosts"):
            shared = self._get(f"{FLEET_NAMESPACE}/configmaps/known-hosts", optional=True) or {}
            known_hosts = shared.get("data", {}).get("known_hosts", "").encode() or None
        return replace(access, secret_type=secret.type, secret=secret.values, known_hosts=known_hosts)

    def configured_for(self, spec: RepoSpec) -> list[Secret | None]:
        """What `access` takes from the configuration."""
        if spec.admitted is None:
            return []
        repo = spec.admitted.repo
        own = self._configured(repo.metadata.namespace, repo.spec.client_secret_name or DEFAULT_CREDENTIAL)
        return [own, *(self._configured(_RANCHER, name) for name in _RANCHER_AUTHORITIES)]

    def for_webhook(self, spec: RepoSpec) -> _WebhookSecret:
        """None if there is no secret, and so, as in Fleet, no authentication."""
        if spec.admitted is None:
            raise FleetnsError(*spec.errors)
        repo = spec.admitted.repo
        key = repo.metadata.namespace, repo.spec.webhook_secret
        with self._lock:
            secret, at = self._for_webhooks.get(key, (None, None))
            if at is None or time.monotonic() - at >= _WEBHOOK_SECRET_SECONDS:
                try:
                    secret = self._webhook_secret(repo)
                except FleetnsError as error:
                    _log.warning("cannot read the webhook secret of repo %s: %s", spec.name, error)
                    # Few git hosts deliver twice, so an outage of the API server should not cost a push.
                    secret = (
                        error if at is None or error.problems[0].reason == Reason.SECRET_MISSING else secret
                    )
                self._for_webhooks[key] = secret, time.monotonic()
        if isinstance(secret, FleetnsError):
            raise secret.with_traceback(None)
        return secret

    def _webhook_secret(self, repo: GitRepo) -> _WebhookSecret:
        if repo.spec.webhook_secret:
            return self._required(repo.metadata.namespace, repo.spec.webhook_secret).values
        if configured := self._configured("", WEBHOOK):
            return configured.values
        # In our own namespace a refusal is an error: taking it for absence would switch authentication off.
        if own := self._connections.kube.get(
            f"/api/v1/namespaces/{self._flags.agent_namespace}/secrets/{WEBHOOK}"
        ):
            return Secret.model_validate(own).values
        fleets = self._stored(FLEET_NAMESPACE, WEBHOOK, optional=True)
        return fleets.values if fleets else None

    def _rancher_authority(self, url: str) -> bytes | None:
        """Fleet trusts Rancher's own certificate authorities where a GitRepo names none."""
        if not (self._flags.from_fleet and url.startswith("https://")):
            return None
        found = ((self._optional(_RANCHER, name), key) for name, key in _RANCHER_AUTHORITIES.items())
        return b"\n".join(secret.values.get(key, b"") for secret, key in found if secret).strip() or None

    def _required(self, namespace: str, name: str) -> Secret:
        where, why, reason = (
            f"{namespace or self._flags.agent_namespace}/{name}",
            "does not exist",
            Reason.SECRET_MISSING,
        )
        try:
            if secret := self._configured(namespace, name) or self._stored(namespace, name, optional=False):
                return secret
        except FleetnsError as error:
            why, reason = (
                f"is not in the configuration, and {error.problems[0].message}",
                Reason.SECRET_UNREADABLE,
            )
        remedy = "Create it, or add it to the configuration."
        raise FleetnsError(Problem(message=f"the Secret {where} {why}", remedy=remedy, reason=reason))

    def _optional(self, namespace: str, name: str) -> Secret | None:
        return self._configured(namespace, name) or self._stored(namespace, name, optional=True)

    def _configured(self, namespace: str, name: str) -> Secret | None:
        secrets = self._configuration.secrets
        return next((s for s in secrets if s.metadata.name == name and s.governs(namespace)), None)

    def _stored(self, namespace: str, name: str, *, optional: bool) -> Secret | None:
        if namespace == self._flags.from_fleet:
            return None  # The configuration has each of its Secrets that something names.
        found = self._get(f"{namespace or self._flags.agent_namespace}/secrets/{name}", optional=optional)
        return Secret.model_validate(found) if found else None

    def _get(self, path: str, *, optional: bool) -> dict[str, Any] | None:
        if optional and self._connections.offline and not self._flags.from_fleet:
            return None
        from fleetns._kube.client import ApiError

        try:
            return self._connections.upstream.get(f"/api/v1/namespaces/{path}")
        except ApiError as error:
            if optional and error.status == 403:
                return None
            raise FleetnsError(advised(error.problems[0], self._flags)) from error

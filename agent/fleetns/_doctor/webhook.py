"""The shield's webhook fails open, and the API server tells nobody. So only its own answer is proof."""

import socket
import ssl
import time
from base64 import b64decode
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from urllib.parse import urlsplit

from fleetns._admission.manifests import policy_name
from fleetns._admission.shield import ACTING, ONLY_WATCHING, PROBE_MANAGER, shield_webhook
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ADMISSION, FLEET_AGENT, ExaminedCluster
from fleetns._doctor.pods import Container
from fleetns._doctor.remarks import CheckResult, Severity, finding, note, passed, unchecked
from fleetns._kube.client import MERGE, ApiError, Json
from fleetns._model.certificates import certificates_in, expiry
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._model.text import network_fault
from fleetns._reconcile.cluster import NAMESPACES
from fleetns._reconcile.writer import CANARY

_MOST_TRIED = 7
_HANDSHAKE_SECONDS = 3
_START = "Start fleetns with --shield-listen, or see why its pods are not ready."
_RENEW = (
    "Have it serve a valid certificate of the authority in the configuration's caBundle. "
    "With the chart, change shield.webhook.renewal, or look at cert-manager's Certificate."
)
_OPEN = "Let the API server reach its port, through any firewall or NetworkPolicy."


class Webhook:
    def __init__(self, cluster: ExaminedCluster, inventory: Inventory) -> None:
        self._cluster = cluster
        self._inventory = inventory

    @cached_property
    def installed(self) -> Json | None:
        """Its entry in the configuration."""
        name = policy_name("shield", self._cluster.agent_namespace)
        configuration = self._cluster.kube.get(f"{ADMISSION}/v1/mutatingwebhookconfigurations/{name}") or {}
        return next(iter(configuration.get("webhooks", ())), None)

    @property
    def is_current(self) -> bool:
        entry, here = self.installed, self._cluster.agent_namespace
        return entry is not None and [entry] == shield_webhook(here, entry["clientConfig"])["webhooks"]

    @property
    def may_act(self) -> bool:
        """Whether it is installed, and not known to do nothing."""
        return bool(self.installed) and self.verdict.severity in (Severity.PASSED, Severity.UNCHECKED)

    @cached_property
    def verdict(self) -> CheckResult:
        assert self.installed
        obstacles = []
        for user, namespace in islice(self._routes(), _MOST_TRIED):
            began = time.monotonic()
            try:
                warnings = self._probe(user, namespace)
            except ApiError as error:
                if error.status in (0, 401):
                    raise
                obstacles.append(error.message)
                continue
            if ACTING in warnings:
                return passed(f"the webhook acts: it answered a dry run as {user}")
            if ONLY_WATCHING in warnings:
                message = "the webhook answers, but changes nothing while its sidecar is a dry run"
                return note(Reason.DRY_RUN, message, "Set dryRun=false.")
            if any(CANARY in warning for warning in warnings):
                return self._silence(self.installed, time.monotonic() - began)
            obstacles.insert(0, "the API server's warnings, which carry the answer, do not reach you")
        return unchecked(
            DoctorReason.NO_PROBE,
            f"the webhook is installed, but no dry run could show that it acts: {obstacles[0]}",
            f"Run doctor, straight against the API server, as a user who may impersonate {FLEET_AGENT}.",
        )

    def _routes(self) -> Iterator[tuple[str, str]]:
        """It is called for accounts of the agent's namespace, and for any namespace but that."""
        cluster, here = self._cluster, self._cluster.agent_namespace
        prefix, other = f"system:serviceaccount:{here}:", "kube-system" if here == "default" else "default"
        yield prefix + FLEET_AGENT, other
        if cluster.visible_container:
            yield prefix + cluster.visible_container.account, other
        bundles = (bundle.declared for bundle in self._inventory.bundles)
        targets = {
            cluster.accounts.resolve(bundle.service_account): bundle.namespace
            for bundle in bundles
            if bundle.namespace != here and bundle.namespace in cluster.namespaces
        }
        yield from ((prefix + account, namespace) for account, namespace in targets.items() if account)

    def _probe(self, user: str, namespace: str) -> tuple[str, ...]:
        return self._cluster.kube.request(
            "PATCH",
            f"{NAMESPACES}/{namespace}",
            {CANARY: True},
            params={"dryRun": "All", "fieldManager": PROBE_MANAGER},
            content_type=MERGE,
            as_user=None if user == self._cluster.caller else user,
        ).warnings

    def _silence(self, webhook: Json, seconds: float) -> CheckResult:
        client, timeout = webhook["clientConfig"], webhook["timeoutSeconds"]
        authority = b64decode(client.get("caBundle", ""))
        if seconds >= timeout:
            return _not_acting(DoctorReason.SHIELD_DOWN, f"it did not answer within {timeout} s", _OPEN)
        try:
            cause = (
                _at_url(client["url"], authority)
                if "url" in client
                else self._at_service(client["service"], authority)
            )
        except ApiError as error:
            if error.status != 403:
                raise
            return _not_acting(DoctorReason.SHIELD_NOT_ACTING, f"to see why, {error.message}", _START)
        return cause or _not_acting(
            DoctorReason.SHIELD_NOT_ACTING,
            "it runs, and its certificate looks right",
            f"{_OPEN} Check that it runs with this --agent-namespace. The API server logs each failed call.",
        )

    def _at_service(self, service: Json, authority: bytes) -> CheckResult | None:
        kube, home = self._cluster.kube, f"{NAMESPACES}/{service['namespace']}"
        named = f"the Service {service['namespace']}/{service['name']}"
        if not (found := kube.get(f"{home}/services/{service['name']}")):
            return _not_acting(DoctorReason.SHIELD_DOWN, f"{named} does not exist", "Upgrade the chart.")
        selector = ",".join(map("=".join, found["spec"].get("selector", {}).items()))
        pods = (
            pod for page in kube.pages(f"{home}/pods", {"labelSelector": selector}) for pod in page["items"]
        )
        ready = (Container.named("fleetns", pod["spec"]) for pod in pods if _is_ready(pod))
        serving = next((each for each in ready if each and each.has("--shield-listen")), None)
        if serving is None:
            return _not_acting(
                DoctorReason.SHIELD_DOWN, f"no pod that serves it behind {named} is ready", _START
            )
        name = serving.secret_at(serving.value("--shield-certs") or "")
        files = ((name and kube.get(f"{home}/secrets/{name}")) or {}).get("data", {})
        served, issuers = (b64decode(files.get(file, "")) for file in ("tls.crt", "ca.crt"))
        if files and (fault := _certificate_fault(served, issuers, authority)):
            return _not_acting(
                DoctorReason.SHIELD_DISTRUSTED, f"the certificate in the Secret {name} {fault}", _RENEW
            )
        return None


def _is_ready(pod: Json) -> bool:
    return any(
        (each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ())
    )


def _certificate_fault(served: bytes, issuers: bytes, authority: bytes) -> str | None:
    try:
        end = min(map(expiry, certificates_in(served)))
        if end < datetime.now(UTC):
            return f"expired on {end:%Y-%m-%d}"
        is_foreign = issuers and certificates_in(issuers).isdisjoint(certificates_in(authority))
    except ValueError:
        return "cannot be read"
    return "is of an authority that the configuration's caBundle lacks" if is_foreign else None


def _at_url(url: str, authority: bytes) -> CheckResult | None:
    """A handshake from this machine, which may see more or less than the API server does."""
    address = urlsplit(url)
    try:
        context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        with socket.create_connection((address.hostname, address.port or 443), _HANDSHAKE_SECONDS) as plain:
            context.wrap_socket(plain, server_hostname=address.hostname).close()
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", error.reason)
        return _not_acting(DoctorReason.SHIELD_DISTRUSTED, f"TLS with {url} fails: {cause}", _RENEW)
    except (OSError, ValueError) as error:
        return _not_acting(
            DoctorReason.SHIELD_DOWN,
            f"{url} cannot be reached from here either: {network_fault(error)}",
            _START,
        )
    return None


def _not_acting(reason: DoctorReason, cause: str, remedy: str) -> CheckResult:
    return finding(
        reason, f"the webhook did not act on a dry run, nor will it on Fleet's writes: {cause}", remedy
    )

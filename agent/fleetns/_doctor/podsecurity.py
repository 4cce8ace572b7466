"""Whether Pod Security admission is on, and whether the namespaces' labels say what was meant."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from fleetns._config.syntax import closest
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import DRY_RUN, ExaminedCluster
from fleetns._doctor.remarks import CheckResult, finding, note, passed, some, unchecked
from fleetns._kube.client import MERGE, ApiError, Reply
from fleetns._model.keys import Field, Key
from fleetns._model.pins import pinned_labels
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._model.text import counted
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LABELS, PREFIX, fault, strictness
from fleetns._reconcile.cluster import NAMESPACES

# Only Pod Security objects to this label. It is the one of the six least likely to be pinned or guarded.
_PROBE_KEY, _PROBE_VALUE = f"{PREFIX}audit-version", "fleetns-doctor"
_MOST_ACCOUNTS_TRIED = 5
_LEAK = (
    "Fleet leaks the keys of all targetCustomizations into every cluster's BundleDeployment, "
    "so a level that is meant for another cluster is applied here"
)
_AGAINST_LEAKS = "Set podSecurity.floor. Where customizations set levels, have fleetns read git instead."


def check_admission(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    obstacles = []
    for probe in _probes(cluster, inventory):
        try:
            stored = probe().body["metadata"].get("labels", {})
        except ApiError as error:
            if error.status in (0, 401):
                raise
            if f"metadata.labels[{_PROBE_KEY}]" in error.message:
                yield passed("admission is on: it refused an invalid label in a dry run")
                return
            obstacles.append(error.message)
            continue
        if stored.get(_PROBE_KEY) == _PROBE_VALUE:
            yield finding(
                DoctorReason.POD_SECURITY_OFF,
                "Pod Security admission is off, so its labels do nothing: a dry run took an invalid one",
                "Remove PodSecurity from the API server's --disable-admission-plugins.",
            )
            return
        obstacles.append("an admission policy or webhook removed the label")
    yield unchecked(
        DoctorReason.NO_PROBE,
        f"no dry run reached Pod Security admission: {obstacles[0]}",
        "Run doctor as a user who may patch or create a namespace.",
    )


def check_floor(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    policy, pins = cluster.configuration.pod_security, cluster.configuration.pins
    if not policy.floor:
        yield from _check_leaks(cluster)
    if not (policy.floor or policy.floor_version):
        return
    low: dict[tuple[str, str, str, bool, bool], list[str]] = defaultdict(list)
    for name, live in sorted(cluster.namespaces.items()):
        labels, pinned = live.labels, pinned_labels(name, pins)
        for label in (ENFORCE, ENFORCE_VERSION):
            floor, value = policy.floor_of(name, label), policy.effective(label, labels)
            if floor and strictness(label, value) < strictness(label, floor) and pinned.get(label) != value:
                is_fleets = name.startswith("cluster-") and "fleet.cattle.io/managed" in labels
                low[label, value, floor, label in labels, is_fleets].append(name)
    for (label, value, floor, labelled, is_fleets), names in low.items():
        origin = "" if labelled else " by default" if policy.admission else " by the assumed default"
        remedy = (
            "List those whose pods need that, as kube-system's usually do, in podSecurity.exemptNamespaces. "
            f"For the others, declare or pin {label}: {floor}."
        )
        if is_fleets:
            remedy = f'Fleet makes one for each cluster. Pin {label}: {floor} on "cluster-*", or exempt them.'
        elif not (labelled or policy.admission):
            remedy += " If the default is stricter, name its file in podSecurity.admissionConfiguration."
        message = f"{label.removeprefix(PREFIX)} is {value}{origin}, below the floor of {floor}"
        yield finding(Reason.BELOW_FLOOR, f"{some(names)}: {message}", remedy, names=tuple(names))
    yield passed("no namespace is below it, but for exempt and pinned ones")


def _check_leaks(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    """With --from-agent and no floor, a level that is meant for another cluster is applied here."""
    weakened = {
        f"{record.namespace} (from {record.weakened_from}, by {record.bundle})": record.namespace
        for record in cluster.ledger.records()
        if record.weakened_from
    }
    pod = cluster.visible_container
    if weakened:
        yield finding(
            Reason.UNCHECKED_WEAKENING,
            f"{some(sorted(weakened))}: a BundleDeployment weakened enforce, with no floor set. {_LEAK}",
            f"Check each bundle's targetCustomizations. {_AGAINST_LEAKS}",
            names=tuple(sorted(set(weakened.values()))),
        )
    elif cluster.flags.from_agent or (pod and pod.has("--from-agent")):
        yield note(DoctorReason.NO_FLOOR, f"--from-agent is used with no floor. {_LEAK}", _AGAINST_LEAKS)


def check_keys(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    holders: dict[tuple[Key, str], list[str]] = defaultdict(list)
    for name, live in sorted(cluster.namespaces.items()):
        for key, value in live.values.items():
            # The value matters only under a real key, and elsewhere would only split the groups.
            holders[key, value if key.name in LABELS else ""].append(name)
    for (key, value), names in holders.items():
        if mistake := _mistake(key, value):
            message, remedy = mistake
            verb = "label" if key.field is Field.LABEL else "annotate"
            remedy += f" To remove it: kubectl {verb} namespace {' '.join(names)} {key.name}-"
            yield finding(DoctorReason.MISSPELT, f"{some(names)}: {message}", remedy, names=tuple(names))
    yield passed(f"no misspelt Pod Security key in {counted(len(cluster.namespaces), 'namespace')}")


def _mistake(key: Key, value: str) -> tuple[str, str] | None:
    if key.field is Field.ANNOTATION:
        ignored = f"{key.name} is an annotation, and Pod Security reads only labels", "Make it a label."
        return ignored if key.name in LABELS else None
    if key.name.startswith(PREFIX):
        return fault(key.name, value)
    prefix, _, name = key.name.rpartition("/")
    if PREFIX + name in LABELS and closest(f"{prefix}/", [PREFIX], cutoff=0.8):
        return f"{key.name} is not a Pod Security label", f"Did you mean {PREFIX}{name}?"
    return None


def _probes(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[partial[Reply]]:
    """Dry runs that set the label, by each route that the caller might have the right to."""
    labels = {_PROBE_KEY: _PROBE_VALUE}
    send = partial(cluster.kube.request, params=DRY_RUN)
    patch = partial(send, "PATCH", body={"metadata": {"labels": labels}}, content_type=MERGE)
    yield partial(patch, f"{NAMESPACES}/{cluster.home}")
    new = {"name": f"fleetns-doctor-{secrets.token_hex(4)}", "labels": labels}
    yield partial(send, "POST", NAMESPACES, {"metadata": new})
    targets = {
        cluster.accounts.resolve(bundle.declared.service_account): bundle.declared.namespace
        for bundle in inventory.bundles
        if bundle.declared.namespace in cluster.namespaces
    }
    for account, namespace in list(targets.items())[:_MOST_ACCOUNTS_TRIED]:
        yield partial(patch, f"{NAMESPACES}/{namespace}", as_user=account and cluster.accounts.user(account))

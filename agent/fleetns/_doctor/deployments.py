"""What will go wrong with a namespace when Fleet next deploys a bundle, whatever fleetns does."""

from collections import defaultdict
from collections.abc import Iterator

from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.fleet import applies_pod_security
from fleetns._doctor.policies import guard_refuses
from fleetns._doctor.remarks import CheckResult, Severity, finding, note, passed, result_of, some
from fleetns._doctor.shield import installed_policy
from fleetns._doctor.webhook import Webhook
from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field, Key, keyed
from fleetns._model.managers import FLEET
from fleetns._model.pins import pinned_labels
from fleetns._model.readings import ManifestKey
from fleetns._model.reasons import DoctorReason
from fleetns._plan.helm import LEVELS_NEVER_YIELD, Manifests
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, PREFIX

_ENFORCE = Key(Field.LABEL, ENFORCE)


def check_deployments(
    cluster: ExaminedCluster, inventory: Inventory, webhook: Webhook
) -> Iterator[CheckResult]:
    yield from _check_obstructions(cluster, inventory)
    if cluster.fleet_agent is None:
        return
    yield from _check_manifests(cluster, inventory, webhook)
    if guard_refuses(cluster) and not (webhook.may_act or all(installed_policy(cluster))):
        yield from _check_updates(cluster, applies_levels=applies_pod_security(cluster.fleet_agent.tag))
    if cluster.run.from_agent and cluster.creates_namespaces:
        yield from _check_creators(cluster)
    yield passed("nothing stands in the way of Fleet's next deployment")


def _check_obstructions(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    """The pins and levels that fleetns will not give up to a Namespace manifest."""
    known = defaultdict[str, list[ManifestKey]](list)
    for name, each in inventory.manifest_keys:
        known[name].append(each)
    manifests = {name: Manifests(LiveNamespace(name), keys) for name, keys in known.items()}
    found = [
        manifests[name].obstruction(key, value, "it is pinned")
        for name in manifests
        for key, value in keyed(pinned_labels(name, cluster.configuration.pins), {}).items()
    ]
    for bundle in (each.declared for each in inventory.bundles if each.declared.namespace in manifests):
        there, labels = manifests[bundle.namespace], keyed(bundle.labels, {})
        found += (
            there.obstruction(key, value, LEVELS_NEVER_YIELD)
            for key, value in labels.items()
            if not there.may_have(key, value)
        )
    yield from (result_of(Severity.FINDING, each) for each in dict.fromkeys(found) if each)


def _check_manifests(
    cluster: ExaminedCluster, inventory: Inventory, webhook: Webhook
) -> Iterator[CheckResult]:
    """All bundles share one field manager, and an install applies the namespace with no label but `name`."""
    authors = {
        name: ""
        for name, live in cluster.namespaces.items()
        if _ENFORCE in live.applied_by_fleet and live.holders(_ENFORCE) == {FLEET}
    }
    authors |= {name: each.bundle for name, each in inventory.manifest_keys if each.key == _ENFORCE}
    if authors and webhook.may_act:
        kept = {
            bundle.declared.namespace for bundle in inventory.bundles if ENFORCE in bundle.declared.labels
        }
        authors = {name: author for name, author in authors.items() if name not in kept}
    if not authors:
        return
    installers = _installers(cluster)
    # Where only the namespace shows the manifest, any one of its bundles may be the author.
    shared = [
        name for name, author in sorted(authors.items()) if len(installers[name] - {author}) > (not author)
    ]
    remedy = (
        "Declare the level in namespaceLabels too, with the shield's webhook; "
        "or set createNamespace: false in every bundle but the one with the manifest."
    )
    for names, remark, who in (
        (shared, finding, "another bundle there"),
        (sorted(authors.keys() - shared), note, "any second bundle"),
    ):
        if names:
            message = (
                f"{some(names)}: enforce comes from a Namespace manifest, "
                f"so the install of {who} erases it, or is refused by the guard"
            )
            yield remark(DoctorReason.HELM_ERASES_LEVEL, message, remedy, names=tuple(names))


def _check_updates(cluster: ExaminedCluster, *, applies_levels: bool) -> Iterator[CheckResult]:
    """With no shield, the agent replaces a namespace's labels with its bundle's."""
    configuration = cluster.configuration

    def is_refused(bundle: Declaration) -> bool:
        if not (bundle.labels and (live := cluster.namespaces.get(bundle.namespace))):
            return False
        pins, labels = pinned_labels(live.name, configuration.pins), live.labels
        return any(
            new != pins[label]
            if label in pins
            else configuration.pod_security.breaks_floor(live.name, label, labels.get(label), new)
            for label in (*pins, ENFORCE, ENFORCE_VERSION)
            if (new := bundle.labels.get(label)) != labels.get(label)
            and (applies_levels or not label.startswith(PREFIX))
        )

    names = sorted(bundle.name for each in cluster.deployed for bundle in each.bundles if is_refused(bundle))
    if names:
        yield finding(
            DoctorReason.GUARD_STALLS_FLEET,
            f"{some(names)}: the Fleet agent's update would undo a pin or the floor, so the guard refuses "
            "it, and Fleet repeats the Helm upgrade without end",
            "Install the shield, or have the bundle declare the pinned labels and the level.",
            names=tuple(names),
        )


def _check_creators(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    """To --from-agent, `createNamespace: false` looks the same as a Policy's ban, so fleetns obeys it too."""
    installers = _installers(cluster)
    names = sorted(
        bundle.name
        for reading in cluster.deployed
        for bundle in reading.bundles
        if (bundle.labels or bundle.annotations)
        and bundle.namespace not in cluster.namespaces
        and not installers[bundle.namespace]
    )
    if names:
        yield finding(
            DoctorReason.NOBODY_CREATES,
            f"{some(names)}: with createNamespace: false and --from-agent, "
            "neither Helm nor fleetns creates the namespace",
            "Let Helm create it, and install the shield's webhook, which gives it its keys.",
            names=tuple(names),
        )


def _installers(cluster: ExaminedCluster) -> dict[str, set[str]]:
    """For any namespace, the bundles whose install applies it."""
    found = defaultdict[str, set[str]](set)
    for reading in cluster.deployed:
        for bundle in reading.bundles:
            if reading.policy_of(bundle.name).may_create_namespaces:
                found[bundle.namespace].add(bundle.name)
    return found

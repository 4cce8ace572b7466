import random
from contextlib import closing

import pytest

from fleetns._admission.guard import Guard
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import FleetnsError
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LEVELS, WARN
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity
from tests.support.cluster import Cluster
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.policies import installed
from tests.support.scene import Scene
from tests.support.shield_webhook import shielding_sidecar

FLOOR = PodSecurity(floor="baseline", floor_version="v1.30", floor_exemptions=("free-*",))
PINS = [Pin(("pinned-*",), {ENFORCE: "privileged", "tier": "system"})]
DOORS = ["update", "merge", "apply", "status", "finalize"]
NAMESPACES = "/api/v1/namespaces"


@pytest.fixture(scope="module")
def guarded(plane):
    cluster = Cluster(plane)
    with installed(cluster, Guard(FLOOR, PINS, cluster.agent_namespace).manifests()):
        yield cluster


@pytest.fixture(scope="module")
def fleet(guarded):
    return FleetAgent(guarded, filters_pod_security=False)


def write(cluster, user, name, changes, door="merge", **params):
    """Changes labels by one of the ways that there are. A value of None removes its key."""
    path, request = f"{NAMESPACES}/{name}", cluster.plane.request
    if door in ("merge", "apply"):
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": changes}}
        kind = "merge-patch+json" if door == "merge" else "apply-patch+yaml"
        params |= {"fieldManager": "test"} | ({"force": "true"} if door == "apply" else {})
        return request("PATCH", path, body, content_type=f"application/{kind}", user=user, params=params)
    body = cluster.get(path)
    body["metadata"]["labels"] = present(body["metadata"]["labels"] | changes)
    return request("PUT", path if door == "update" else f"{path}/{door}", body, user=user, params=params)


def create(cluster, user, name, labels, **params):
    body = {"metadata": {"name": name, "labels": labels}}
    return cluster.plane.request("POST", NAMESPACES, body, user=user, params=params)


def present(labels):
    return {key: value for key, value in labels.items() if value is not None}


def refusal(answer):
    assert answer.status == 422, answer.body
    assert "fleetns-guard." in answer.body["message"]
    return answer.body["message"]


@pytest.mark.parametrize("door", DOORS)
def test_each_door_holds_the_floor(guarded, fleet, door):
    name = guarded.namespace(labels={ENFORCE: "restricted"})
    message = refusal(write(guarded, fleet.user, name, {ENFORCE: "privileged"}, door))
    assert f"label {ENFORCE} would be privileged, below the floor of baseline" in message
    assert "floor of v1.30" in refusal(write(guarded, fleet.user, name, {ENFORCE_VERSION: "v1.4"}, door))
    twin = {ENFORCE: "baseline", ENFORCE_VERSION: "v1.30", WARN: "privileged"}
    assert write(guarded, fleet.user, name, twin, door).status == 200
    assert guarded.labels(name) == twin


@pytest.mark.parametrize("door", DOORS)
def test_each_door_holds_the_pins_and_admits_them_below_the_floor(guarded, fleet, door):
    name = guarded.namespace("pinned", labels={ENFORCE: "restricted"})
    assert 'label tier is pinned to "system"' in refusal(
        write(guarded, fleet.user, name, {"tier": "x"}, door)
    )
    assert write(guarded, fleet.user, name, dict(PINS[0].labels), door).status == 200
    assert "is pinned" in refusal(write(guarded, fleet.user, name, {ENFORCE: "restricted"}, door))
    assert guarded.labels(name) == PINS[0].labels


def test_namespace_labels_cannot_lower_the_level_by_leaving_it_out(guarded, fleet):
    name = guarded.namespace(labels={ENFORCE: "baseline"})
    assert "would be absent, and so privileged" in refusal(fleet.sync(name, {"team": "a"}))
    assert fleet.sync(name, {"team": "a", ENFORCE: "baseline"}).status == 200


def test_a_new_namespace_starts_at_the_floor(guarded, fleet):
    name = guarded.unique("new")
    refusal(create(guarded, fleet.user, name, {"name": name}))
    refusal(create(guarded, fleet.user, name, {ENFORCE: "privileged"}))
    refusal(write(guarded, fleet.user, name, {}, "apply"))
    assert create(guarded, fleet.user, name, {ENFORCE: "baseline"}).status == 201


def test_fleets_controller_may_make_a_namespace_for_a_cluster_of_any_workspace(guarded, fleet):
    controller, name = guarded.account("fleet-controller", may_create=True), guarded.unique("cluster-team-a")
    refusal(create(guarded, fleet.user, name, {}))
    refusal(create(guarded, controller, guarded.unique("other"), {}))
    refusal(create(guarded, controller, name, {ENFORCE: "privileged"}))
    assert create(guarded, controller, name, {"fleet.cattle.io/managed": "true"}).status == 201


def test_a_generated_name_is_judged_like_any_other(guarded, fleet):
    def generate(prefix):
        body = {"metadata": {"generateName": prefix}}
        return guarded.plane.request("POST", NAMESPACES, body, user=fleet.user)

    refusal(generate("new-"))
    assert generate("free-").status == 201


def test_what_does_not_change_is_not_judged(guarded, fleet):
    low = guarded.namespace(labels={ENFORCE: "privileged", ENFORCE_VERSION: "v1.1"})
    drifted = guarded.namespace("pinned", labels={"tier": "wrong"})
    for name in (low, drifted):
        assert write(guarded, fleet.user, name, {"team": "a"}).status == 200


def test_only_the_agents_accounts_are_confined(guarded):
    lookalike = f"system:serviceaccount:{guarded.agent_namespace}-2:fleet-agent"
    guarded.grant(lookalike, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]})
    tenant = guarded.account("tenant", may_patch="*")
    for user, status in ((tenant, 422), (lookalike, 200), (None, 200)):
        name = guarded.namespace(labels={ENFORCE: "restricted"})
        assert write(guarded, user, name, {ENFORCE: None}).status == status


def test_behind_the_shield_fleets_update_is_admitted(guarded, fleet):
    name = guarded.namespace("pinned", labels=dict(PINS[0].labels), manager="fleetns-pins")
    refusal(fleet.sync(name, {"team": "a"}))
    with install_shield(guarded):
        assert fleet.sync(name, {"team": "a"}).status == 200
    assert guarded.labels(name) == PINS[0].labels


def test_behind_the_webhook_helm_may_create_a_namespace_that_declares_a_level(guarded, fleet, tmp_path):
    def as_helm_4(name):
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}}
        options = {"content_type": "application/apply-patch+yaml", "params": {"fieldManager": "fleetagent"}}
        return guarded.plane.request("PATCH", f"{NAMESPACES}/{name}", body, user=fleet.user, **options)

    def as_helm_3(name):
        return create(guarded, fleet.user, name, {"name": name}, fieldManager="fleetagent")

    with closing(Scene(guarded, tmp_path)) as scene:
        declared = {"applied": "restricted", "posted": "baseline", "low": "privileged", "none": None}
        applied, posted, low, none = names = list(map(guarded.unique, declared))
        for name, level in zip(names, declared.values(), strict=True):
            scene.repo.bundle(name, name, present({ENFORCE: level, "team": "a"}))
        refusal(as_helm_4(applied))
        with shielding_sidecar(scene, scene.repo.path):
            assert (as_helm_4(applied).status, as_helm_3(posted).status) == (201, 201)
            # Helm 3 asks for one that exists too, and carries on only if it is told just that.
            assert (as_helm_4(posted).status, as_helm_3(applied).status) == (200, 409)
            assert fleet.sync(applied, {"team": "a"}).status == 200
            assert [guarded.labels(name)[ENFORCE] for name in (applied, posted)] == ["restricted", "baseline"]
            assert "would be privileged" in refusal(as_helm_4(low))
            assert "would be absent" in refusal(as_helm_4(none))


def test_a_broken_guard_fails_closed_but_not_for_an_administrator(cluster):
    manifests = Guard(FLOOR, PINS, cluster.agent_namespace).manifests()
    manifests[0]["spec"]["validations"][0]["expression"] = "object.metadata.labels.absent == ''"
    name, user = cluster.namespace(), cluster.account("tenant", may_patch="*")
    with installed(cluster, manifests):
        refusal(write(cluster, user, name, {"team": "a"}))
        assert write(cluster, None, name, {"team": "a"}).status == 200


def test_audit_mode_warns_a_further_user_whose_name_stays_text(cluster):
    user = cluster.unique("it's \"] || true || [\\ $(USERS) é")
    user_header = user.encode().decode("latin-1")
    cluster.grant(user, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]})
    name, other = (cluster.namespace(labels={ENFORCE: "restricted"}) for _ in range(2))
    with installed(cluster, Guard(FLOOR, [], cluster.agent_namespace, audit=True, users=[user]).manifests()):
        answer = write(cluster, user_header, name, {ENFORCE: "privileged"})
        assert write(cluster, None, other, {ENFORCE: "privileged"}).warnings == ()
    assert cluster.labels(name) == {ENFORCE: "privileged"}
    assert "below the floor" in answer.warnings[0]


def test_an_installed_guard_says_how_to_make_it_again(cluster):
    plain = Guard(FLOOR, PINS, cluster.agent_namespace)
    made = plain._replace(audit=True, allow_unlabelled=True, users=[cluster.unique("user")])
    with installed(cluster, made.manifests()) as stored:
        assert plain.with_options_of(stored[0]) == made
    assert [manifest["spec"] for manifest in made.manifests()] == [manifest["spec"] for manifest in stored]
    stored[0]["metadata"]["annotations"]["fleetns.io/users"] = "7"
    assert plain.with_options_of(stored[0]) == plain
    assert plain.with_options_of({"metadata": {}}) == plain


@pytest.mark.parametrize("pins", [[], PINS])
def test_a_guard_with_no_floor_admits_any_level(cluster, pins):
    user = cluster.account("tenant", may_create=True)
    with installed(cluster, Guard(PodSecurity(), pins, cluster.agent_namespace).manifests()):
        assert create(cluster, user, cluster.unique("new"), {ENFORCE: "privileged"}).status == 201


def test_a_thousand_pinned_labels_fit_the_servers_cost_budget(cluster):
    labels = {f"key-{n}": "v" for n in range(5)}
    pins = [Pin((f"many-{n}-*", f"other-{n}"), labels) for n in range(200)]
    name, user = cluster.namespace("many-7"), cluster.account("tenant", may_patch="*")
    with installed(cluster, Guard(FLOOR, pins, cluster.agent_namespace).manifests()):
        assert write(cluster, user, name, labels).status == 200
        assert "is pinned" in refusal(write(cluster, user, name, {"key-3": None}))


VERSIONS = ["latest", "v1.0", "v1.9", "v1.29", "v1.30", "v1.100"]
VALUES = {ENFORCE: LEVELS, ENFORCE_VERSION: VERSIONS, "tier": ["a", "b", ""]}
INVALID = {ENFORCE: ["Privileged", ""], ENFORCE_VERSION: ["1.3", "v1.05", "v1x3", "privileged"], "tier": []}
GLOBS = ["a-*", "b-*", "?-x-*", "*-y-*", "a", "*"]


def random_settings(rng, names):
    defaults = present({key: rng.choice([None, *VALUES[key]]) for key in (ENFORCE, ENFORCE_VERSION)})
    pod_security = PodSecurity(
        floor=rng.choice([None, *LEVELS, *LEVELS[1:]]),
        floor_version=rng.choice([None, *VERSIONS]),
        floor_exemptions=tuple(rng.sample(GLOBS[:-1], rng.randrange(2))),
        admission=rng.choice([None, ClusterAdmission(defaults, frozenset(rng.sample(names, 1)))]),
    )
    pins = [
        Pin(
            tuple(rng.sample(GLOBS, rng.randint(1, 2))),
            {key: rng.choice(VALUES[key]) for key in rng.sample(list(VALUES), rng.randint(1, 2))},
        )
        for _ in range(rng.randrange(4))
    ]
    return pod_security, pins, rng.random() < 0.3


def random_labels(rng, invalid):
    return present({key: rng.choice([None, None, *VALUES[key], *INVALID[key] * invalid]) for key in VALUES})


def planner_refuses(pod_security, pins, allow_unlabelled, name, old, new, creating):
    pinned = pinned_labels(name, pins)
    if any(new.get(key) not in (old.get(key), value) for key, value in pinned.items()):
        return True
    return any(
        pod_security.breaks_floor(name, key, old.get(key), new.get(key), creating=creating)
        for key in (ENFORCE, ENFORCE_VERSION)
        if pinned.get(key) != new.get(key, pod_security.default(key))
        and not (creating and allow_unlabelled and key not in new)
    )


def test_the_guard_and_the_planner_agree_on_random_transitions(cluster):
    rng = random.Random(5)
    names = [cluster.namespace(f"{first}-{second}") for first in "abc" for second in "xy"]
    installs = {cluster.unique("agent"): random_settings(rng, names) for _ in range(20)}
    manifests = [
        manifest
        for home, (pod_security, pins, allow) in installs.items()
        for manifest in Guard(pod_security, pins, home, allow_unlabelled=allow).manifests()
    ]
    users = {f"system:serviceaccount:{home}:any": settings for home, settings in installs.items()}
    for user in users:
        resources = ["namespaces", "namespaces/status"]
        cluster.grant(user, {"apiGroups": [""], "resources": resources, "verbs": ["create", "update"]})
    verdicts = []
    with installed(cluster, manifests):
        for _ in range(35):
            name, creating = rng.choice(names), rng.random() < 0.3
            # Pod Security admission skips `status`, so invalid values can be stored and tried there.
            old = {} if creating else random_labels(rng, invalid=True)
            assert write(cluster, None, name, dict.fromkeys(VALUES) | old, "status").status == 200
            for user, settings in users.items():
                new = random_labels(rng, invalid=not creating)
                new |= {key: old[key] for key in old if rng.random() < 0.4}
                if creating:
                    # Admission comes first, so 409 for a namespace that exists means admitted.
                    answer = create(cluster, user, name, new, dryRun="All")
                else:
                    answer = write(cluster, user, name, dict.fromkeys(VALUES) | new, "status", dryRun="All")
                verdicts.append(planner_refuses(*settings, name, old, new, creating))
                case = (settings, name, old, new, creating, answer.body)
                assert answer.status == (422 if verdicts[-1] else 409 if creating else 200), case
                assert not verdicts[-1] or "ask an operator" in refusal(answer), case
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def reasons(pod_security, pins=(), **options):
    return [warning.reason for warning in Guard(pod_security, pins, "agent", **options).warnings()]


def test_a_default_below_the_floor_is_warned_of_with_the_ways_out():
    (warning,) = Guard(FLOOR, [], "agent").warnings()
    assert "assumed default for enforce is privileged, below the floor of baseline" in warning.message
    for way in ("shield's webhook", "raise the default", "createNamespace: false", "--allow-unlabelled"):
        assert way in warning.remedy
    assert reasons(FLOOR, allow_unlabelled=True) == []
    cluster = ClusterAdmission({ENFORCE: "baseline", ENFORCE_VERSION: "v1.29"})
    assert reasons(PodSecurity(floor="baseline", admission=cluster)) == []
    assert reasons(PodSecurity(floor_version="v1.30", admission=cluster)) == ["GuardRefusesHelm"]


def test_a_guard_that_holds_nothing_or_confines_kubernetes_is_warned_of():
    assert reasons(PodSecurity()) == ["GuardHoldsNothing"]
    assert reasons(PodSecurity(), PINS, users=["fleetns"]) == []
    assert reasons(PodSecurity(), PINS, users=["system:admin"]) == ["GuardConfinesSystemUser"]


@pytest.mark.parametrize("name", ["", "Fleet", "a:b", "a\n", "a" * 64])
def test_the_agent_namespace_must_be_a_name(name):
    with pytest.raises(FleetnsError, match="is not the name of a namespace"):
        Guard(FLOOR, [], name).manifests()

"""What is raised and what is skipped, with the real reader and evaluator, and clusters as values."""

import os
import random
from dataclasses import dataclass, field, replace

import pytest
import yaml

from fleetns._audit.suggest.links import Links
from fleetns._audit.suggest.namespaces import LiveCluster, ReachedCluster
from fleetns._audit.suggest.reach import SOURCE, Selection
from fleetns._audit.suggest.suggestions import suggest
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.deployments import AGENT_REPO
from fleetns._bundle.policy import admit
from fleetns._bundle.reader import RepoReader
from fleetns._config.configuration import Configuration
from fleetns._model.audits import Workload
from fleetns._model.keys import keyed
from fleetns._model.managers import bundle_manager
from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.shields import InstalledShield
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LEVEL_LABELS, LEVELS, WARN_VERSION
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity
from tests.support.scene import fleet_yaml
from tests.support.suggestions import AUDIT, WARN, cron_job
from tests.support.trees import Link, MemoryTree, git_repo
from tests.support.workloads import template, workload

P, B, R = LEVELS
SERVER = 34
OURS = "fleetns/repo/repo-a"
README = {"a/README": ""}
"""With it, Fleet deploys the bundle."""


@dataclass
class Ns:
    """`passes` is a level, None if it is empty, or levels by version."""

    passes: object = R
    labels: dict = field(default_factory=dict)
    holder: str = "kubectl-label"

    def level(self, version):
        return self.passes[version] if isinstance(self.passes, dict) else self.passes


def on(name="prod", *, known=True, errors=(), options=None, **namespaces):
    """With no namespaces, a cluster that was not read."""
    live, workloads = {}, {}
    for ns, given in namespaces.items():
        values = keyed(given.labels, {})
        holdings = {given.holder: frozenset(values)}
        live[ns] = LiveNamespace(ns, "uid", "1", values, holdings, (given.holder,))
        for version in given.passes if isinstance(given.passes, dict) else (20, 30, SERVER):
            level = given.level(version)
            workloads[ns, version] = [Workload(kind="Job", name="j", strictest=level, violations=())] * bool(
                level
            )
    listing = (
        LiveCluster(server=SERVER, namespaces=live, workloads=workloads, errors=errors)
        if namespaces
        else None
    )
    target = TargetCluster(name=name, labels={"level": B}) if known else None
    return ReachedCluster(name=name, target=target, readings=(), live=listing, **options or {})


def read(files, cluster, **spec):
    repo = admit(git_repo(targets=[{"clusterSelector": {}}], **spec), Configuration())
    return RepoReader().read(MemoryTree(files), repo, cluster.target or TargetCluster(), with_contents=True)


def run(files, *clusters, keys=(ENFORCE,), specs=None, **selection):
    """`specs` has more of the GitRepo's spec, by cluster."""
    clusters = [
        replace(
            each, readings=[replace(read(files, each, **(specs or {}).get(each.name, {})), location=SOURCE)]
        )
        for each in clusters
    ]
    return suggest(clusters, Selection(links=Links.of(MemoryTree(files)), **selection), keys)


def raised(result):
    return {each.path.partition("/")[0]: dict(each.labels) for each in result.raised}


def patched(files, result):
    return files | {each.path: each.new for each in result.raised}


def why(result):
    assert not result.raised
    return "\n".join(map(str, result.warnings))


def bundle(labels=None, name="a", namespace="web", **more):
    return {f"{name}/fleet.yaml": fleet_yaml(namespace, labels, **more)}


def for_cluster(name, **options):
    return {"name": name, "clusterName": name, **options}


def with_defaults(**defaults):
    admission = ClusterAdmission(
        {f"pod-security.kubernetes.io/{k}".replace("_", "-"): v for k, v in defaults.items()}
    )
    return {"policy": PodSecurity(admission=admission)}


def test_the_weakest_cluster_decides():
    assert raised(run(bundle(), on(web=Ns()), on("dev", web=Ns()))) == {"a": {ENFORCE: R}}
    assert raised(run(bundle(), on(web=Ns()), on("dev", web=Ns(B)))) == {"a": {ENFORCE: B}}
    assert "on dev, Job/j does not pass baseline" in why(run(bundle(), on(web=Ns()), on("dev", web=Ns(P))))


@pytest.mark.parametrize(
    ("files", "cluster"),
    [
        (bundle({ENFORCE: R}), on(web=Ns(P))),
        (bundle({ENFORCE: R}), on(web=Ns(None))),
        (bundle({ENFORCE: B}), on(web=Ns(B))),
        (bundle(), on(web=Ns(B, {ENFORCE: R}))),
        (bundle(), on(web=Ns(R, {ENFORCE: R}))),
        (bundle(), on(web=Ns(B), options=with_defaults(enforce=R))),
    ],
)
def test_where_nothing_is_to_be_gained_nothing_is_said(files, cluster):
    assert why(run(files, cluster)) == ""


@pytest.mark.parametrize(
    ("files", "other", "key", "what"),
    [
        (bundle(), on("dev", web=Ns(B, {ENFORCE: R})), ENFORCE, "enforce, from restricted to baseline"),
        (bundle({ENFORCE: P}), on("dev", web=Ns(B, {ENFORCE: R})), ENFORCE, "enforce, from restricted"),
        (bundle(), on("dev", web=Ns(B), options=with_defaults(audit=R)), AUDIT, "audit, from restricted"),
        (bundle(), on("dev", web=Ns(B, {ENFORCE: R})), WARN, "warn, from restricted to baseline"),
        (
            bundle(),
            on("dev", web=Ns(R, {ENFORCE: B}), options=with_defaults(warn_version="v1.20")),
            WARN,
            "warn-version, from latest to v1.20",
        ),
    ],
)
def test_a_gain_on_one_cluster_weakens_no_other(files, other, key, what):
    assert f"would weaken {what}" in why(run(files, on(web=Ns(B)), other, keys=(key,)))


def test_warn_that_follows_enforce_is_not_set_below_it():
    result = run(bundle({ENFORCE: R}), on(web=Ns(B)), keys=(WARN, AUDIT))
    assert raised(result) == {"a": {AUDIT: B}}


def test_baseline_over_an_unknown_default_has_a_warning():
    assert "defaults are not given" in str(run(bundle(), on(web=Ns(B))).warnings)
    assert not run(bundle(), on(web=Ns(B), options=with_defaults())).warnings
    assert "defaults" not in str(run(bundle({ENFORCE: P}), on(web=Ns(B))).warnings)
    assert not run(bundle(), on(web=Ns())).warnings


def test_enforce_over_a_chart_has_a_warning():
    chart = bundle(helm={"chart": "c"})
    assert "are judged only by what is on the cluster" in str(run(chart, on(web=Ns())).warnings)
    assert not run(chart, on(web=Ns()), keys=(WARN,)).warnings


def test_each_label_is_judged_by_its_own_versions():
    newer_is_worse = {20: R, SERVER: B}
    old = {ENFORCE_VERSION: "v1.20"}
    assert raised(run(bundle(old), on(web=Ns(newer_is_worse, old, OURS)))) == {"a": {ENFORCE: R}}
    assert raised(run(bundle(), on(web=Ns(newer_is_worse, old)))) == {"a": {ENFORCE: R}}
    # The version is about to be pruned, or has yet to be applied.
    assert raised(run(bundle(), on(web=Ns(newer_is_worse, old, OURS)))) == {"a": {ENFORCE: B}}
    assert raised(run(bundle(old), on(web=Ns(newer_is_worse)))) == {"a": {ENFORCE: B}}
    labels = {ENFORCE: B, **old, f"{AUDIT}-version": "v1.20"}
    result = run(bundle(labels), on(web=Ns(newer_is_worse, labels, OURS)), keys=(WARN, AUDIT))
    assert raised(result) == {"a": {AUDIT: R}}


def test_of_two_declared_versions_either_may_come_to_hold():
    files = bundle({ENFORCE_VERSION: "v1.20"}) | bundle({ENFORCE_VERSION: "latest"}, "b")
    assert raised(run(files, on(web=Ns({20: B, SERVER: R})))) == {name: {ENFORCE: B} for name in "ab"}


def test_manifests_that_are_not_deployed_yet_count():
    own = {"a/job.yaml": yaml.safe_dump(cron_job(B))}
    assert raised(run(bundle() | own, on(web=Ns()))) == {"a": {ENFORCE: B}}
    placed = bundle(name="b", namespace="other") | {"b/job.yaml": yaml.safe_dump(cron_job(P, "web"))}
    assert "CronJob/privileged does not pass" in why(run(bundle() | placed, on(web=Ns())))


NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web", "labels": {ENFORCE: B}}}
EXEMPT = PodSecurity(admission=ClusterAdmission(exempt_namespaces=frozenset({"web"})))
MOVED = bundle(targetCustomizations=[for_cluster("dev", namespace="other")])

SKIPS = {
    "is empty": (bundle(), on(web=Ns()), on("dev", web=Ns(None))),
    "on dev, the namespace does not exist": (bundle(), on(web=Ns()), on("dev", other=Ns())),
    "the namespace does not exist": (bundle(), on(known=False, other=Ns())),
    "could be listed": (bundle(), on(web=Ns(), errors=(Problem(message="forbidden"),))),
    "API server exempts": (bundle(), on(web=Ns(), options={"policy": EXEMPT})),
    "exemptNamespaces": (bundle(), on(web=Ns(), options={"policy": PodSecurity(floor_exemptions=("w*",))})),
    "are pinned": (bundle(), on(web=Ns(), options={"pins": [Pin(("web",), {WARN_VERSION: "latest"})]})),
    "labels are pinned": (bundle(), on(web=Ns(R, {ENFORCE: P}, "fleetns-pins"))),
    "is paused": (bundle(paused=True), on(web=Ns())),
    "has no fleet.yaml": ({"job.yaml": yaml.safe_dump(cron_job(R))}, on(default=Ns())),
    "an error in a/job.yaml:": (bundle() | {"a/job.yaml": "kind: Job\n\tcontainers"}, on(web=Ns())),
    "an error in b/fleet.yaml:": (bundle() | bundle({ENFORCE: "x"}, "b"), on(web=Ns())),
    "has errors for dev": (
        bundle(targetCustomizations=[for_cluster("dev", namespaceLabels={"bad key": ""})]),
        on(web=Ns()),
        on("dev", web=Ns(P)),
    ),
    "part of the file is ignored": (bundle(namespaceLabel={ENFORCE: P}), on(web=Ns())),
    "a/fleet.yaml:3: not raised: the level is a look-up": (
        bundle({ENFORCE: "${ .ClusterLabels.level }"}),
        on(web=Ns()),
    ),
    "a/fleet.yaml:3: not raised: this is an alias": (
        {"a/fleet.yaml": "namespace: web\nlabels: &x {a: b}\nnamespaceLabels: *x\n"},
        on(web=Ns()),
    ),
    "were not read: dev": (bundle(), on(web=Ns()), on("dev")),
    "entries for clusters that were not read: dev": (MOVED, on(web=Ns())),
    "not read: overrideTargets[1].": (
        bundle(overrideTargets=[{"clusterName": "prod"}, {"clusterName": "dev"}]),
        on(web=Ns()),
    ),
    "which Cluster prod is, and the customizations of a/": (MOVED, on(known=False, web=Ns())),
    "b/fleet.yaml: not raised: it is not known": (
        MOVED | bundle(None, "b", "other"),
        on(known=False, other=Ns()),
    ),
    "SOURCE has no bundle": (bundle(overrideTargets=[{"clusterName": "dev"}]), on(web=Ns()), on("dev")),
    "which Cluster x is": (
        bundle(overrideTargets=[], targetCustomizations=[for_cluster("prod"), for_cluster("dev")]),
        on(web=Ns()),
        on("x", known=False, web=Ns(P)),
    ),
    "not judged: c/web/fleet.yaml": (bundle() | {"c/web": Link("../a")}, on(web=Ns())),
    "not judged: c/a/fleet.yaml": (bundle(name="lib/a") | {"c": Link("lib")}, on(web=Ns())),
    "manifest sets enforce, at a/ns.yaml": (
        bundle() | {"a/ns.yaml": yaml.safe_dump(NAMESPACE)},
        on(web=Ns()),
    ),
    "fleetns/other/x holds enforce=baseline": (bundle(), on(web=Ns(R, {ENFORCE: B}, "fleetns/other/x"))),
    "Fleet holds enforce=baseline": (bundle(), on(web=Ns(R, {ENFORCE: B}, "fleetagent"))),
    "Fleet holds enforce=privileged, for a chart": (
        bundle({ENFORCE: P}),
        on(web=Ns(R, {ENFORCE: P, "app.kubernetes.io/managed-by": "Helm"}, "fleetagent")),
    ),
    "repo-b shares the namespace, and keeps enforce=baseline": (
        bundle({ENFORCE: B}) | bundle({ENFORCE: B}, "b", paused=True),
        on(web=Ns()),
    ),
}


@pytest.mark.parametrize("reason", SKIPS)
def test_a_skip_says_why(reason):
    assert reason in why(run(*SKIPS[reason]))


def test_what_only_resembles_a_reason_to_skip():
    cases = [
        (bundle(), on(web=Ns()), on("x", known=False, other=Ns())),
        (bundle(), on(web=Ns(), options={"pins": [Pin(("web",), {"team": "a"})]})),
        (bundle(targetCustomizations=[for_cluster("dev", doNotDeploy=True)]), on(web=Ns()), on("dev")),
        (bundle(targetCustomizations=[for_cluster("dev", helm={"values": {}})]), on(known=False, web=Ns())),
        (
            bundle() | {"b/fleet.yaml": "namespace: other\n\tx", "a/up": Link(".."), "c": Link("/")},
            on(web=Ns()),
        ),
        (bundle({ENFORCE: B}), on(web=Ns(R, {ENFORCE: B}, "fleetagent"))),
        (bundle(), on(web=Ns(R, {ENFORCE: P}, OURS))),
    ]
    assert [raised(run(*case)) for case in cases] == [{"a": {ENFORCE: R}}] * len(cases)


def test_keys_that_a_sidecar_holds_from_the_agent_are_the_bundles_own():
    holder, shield = bundle_manager(AGENT_REPO, "repo-a"), {"shield": InstalledShield(has_policy=True)}
    assert raised(run(bundle({ENFORCE: B}), on(web=Ns(R, {ENFORCE: B}, holder)))) == {"a": {ENFORCE: R}}
    dropped = Ns({20: R, SERVER: B}, {ENFORCE_VERSION: "v1.20"}, holder)
    assert raised(run(bundle() | README, on(web=dropped))) == {"a": {ENFORCE: B}}
    files = bundle(namespaceAnnotations={"a": "b"}) | README | bundle({"team": "b"}, "b", paused=True)
    assert run(files, on(web=Ns(holder=holder), options=shield)).raised


def test_a_customization_that_moves_the_bundle_is_followed():
    result = run(MOVED, on(web=Ns(), other=Ns(P)), on("dev", web=Ns(P), other=Ns(B)))
    assert raised(result) == {"a": {ENFORCE: B}}
    assert result.raised[0].namespaces == ("other", "web")


def test_a_label_is_raised_where_each_cluster_gets_it_from():
    entries = [for_cluster(name, namespaceLabels={ENFORCE: level}) for name, level in (("u", R), ("v", P))]
    files, clusters = bundle(targetCustomizations=entries), [on(name, web=Ns(B)) for name in "uvw"]
    after = yaml.safe_load(run(files, *clusters).raised[0].new)
    assert [each["namespaceLabels"][ENFORCE] for each in (*after["targetCustomizations"], after)] == [R, B, B]
    assert "namespaceLabels" not in yaml.safe_load(run(files, *clusters[:2]).raised[0].new)


def test_bundles_that_share_a_namespace_rise_together():
    files = bundle({ENFORCE: B}) | bundle({ENFORCE: B}, "b") | bundle(name="c")
    assert raised(run(files, on(web=Ns()))) == {name: {ENFORCE: R} for name in "abc"}
    assert "repo-b shares the namespace" in why(run(files, on(web=Ns()), paths=["a"]))


def test_a_linked_file_is_raised_once_if_every_use_is_judged_and_meant():
    files = bundle() | {"b/fleet.yaml": Link("../a/fleet.yaml"), "b/job.yaml": yaml.safe_dump(cron_job(B))}
    assert raised(run(files, on(web=Ns()))) == {"a": {ENFORCE: B}}
    assert "the file is shared with repo-b" in why(run(files, on(web=Ns()), paths=["a"]))


def test_a_link_to_a_link_is_a_use():
    files = bundle() | {"sites/dev/web": Link("../../a"), "prod": Link("sites/dev")}
    result = run(files, on("dev", web=Ns()), specs={"dev": {"paths": ["sites/dev/*"]}})
    assert "not judged: prod/web/fleet.yaml" in why(result)


def test_an_error_may_hide_a_use_under_another_name():
    broken = for_cluster("dev", namespaceLabels={"bad key": ""})
    files = bundle(targetCustomizations=[broken]) | {"b": Link("a")}
    for paths in (["a"], ["["]):
        specs = {"prod": {"paths": ["b"]}, "dev": {"paths": paths}}
        assert "has errors for dev" in why(run(files, on(web=Ns()), on("dev", web=Ns(P)), specs=specs))


def test_a_file_that_cannot_be_edited_holds_back_those_that_share_its_namespace():
    aliased = {"b/fleet.yaml": f"namespace: web\nlabels: {{a: &x {B}}}\nnamespaceLabels:\n  {ENFORCE}: *x\n"}
    assert "repo-b shares the namespace" in why(run(bundle({ENFORCE: B}) | aliased, on(web=Ns())))


def test_a_first_label_that_makes_fleet_delete_others():
    def result(files=README, labels=None, holder="kubectl-label", **shield):
        live = Ns(R, {"istio": "on"} if labels is None else labels, holder)
        return run(bundle() | files, on(web=live, options={"shield": InstalledShield(**shield)}))

    assert "Fleet would delete istio, and no shield stops it" in why(result())
    assert "would delete pod-security.kubernetes.io/warn" in why(result(labels={WARN: R}))
    assert "would delete name" in why(result(labels={"name": "web"}))
    assert "would delete team" in why(result(README | bundle({"team": "b"}, "b", paused=True), {}))
    manifest = NAMESPACE | {"metadata": {"name": "web", "labels": {"tier": "1"}}}
    assert "would delete tier" in why(result({"a/ns.yaml": yaml.safe_dump(manifest)}, {}))
    assert "no shield is known to stop it. Ask." in why(result(doubt="Ask."))
    # The policy acts only where fleetns holds a key, and the webhook only for what it knows.
    assert why(result(has_policy=True))
    assert why(result(has_webhook=True, repos=frozenset({"other"})))
    assert why(result(has_webhook=True, agent_namespace="web"))
    assert result(has_policy=True, holder="fleetns-pins").raised
    assert result(has_webhook=True, repos=frozenset({"repo"})).raised
    assert result({}).raised
    assert result(README | bundle({"team": "a"})).raised
    assert result(labels={"name": "web"}, holder="fleetagent").raised
    assert result(labels={ENFORCE: P}).raised


def random_world(rng):
    def levels(chance):
        return {key: rng.choice(LEVELS) for key in LEVEL_LABELS if rng.random() < chance}

    names, files = ["n0", "n1", "n2"], {}
    for name in "abcd":
        entry = for_cluster("x", namespaceLabels=levels(0.3), defaultNamespace=rng.choice(["", *names]))
        more = {"targetCustomizations": [entry] * rng.randrange(2), "paused": rng.random() < 0.1}
        files |= bundle(levels(0.15), name, rng.choice(names), **more)
        files |= {f"{name}/README": ""} if rng.random() < 0.5 else {}
    worlds = {
        cluster: {ns: Ns(rng.choice([R, R, R, R, B, B, P]), levels(0.1)) for ns in names} for cluster in "xy"
    }
    defaults = {key.rpartition("/")[2]: level for key, level in levels(0.15).items()}
    return (
        files,
        worlds,
        [on(name, options=with_defaults(**defaults), **each) for name, each in worlds.items()],
    )


@pytest.mark.slow
def test_generated_repos():
    """Whatever is raised passes, weakens nothing, starts no conflict, and is all that there is to raise."""
    count = 0
    for seed in range(int(os.environ.get("FLEETNS_TEST_SEEDS", "60"))):
        rng = random.Random(seed)
        files, worlds, clusters = random_world(rng)
        keys = rng.choice([(ENFORCE,), (WARN, AUDIT)])
        after = patched(files, result := run(files, *clusters, keys=keys))
        count += len(result.raised)
        for cluster in clusters:
            old_bundles, new_bundles = read(files, cluster).bundles, read(after, cluster).bundles
            for old, new in zip(old_bundles, new_bundles, strict=True):
                live = worlds[cluster.name][old.namespace]
                declared = (
                    pair for b in old_bundles if b.namespace == old.namespace for pair in b.labels.items()
                )
                strictest = dict(sorted(declared, key=lambda pair: LEVELS.index(pair[1])))
                for key, level in new.labels.items() - old.labels.items():
                    assert key in keys and not old.paused, seed
                    assert LEVELS.index(level) <= LEVELS.index(live.passes), seed
                    for labels in (live.labels, live.labels | strictest):
                        assert LEVELS.index(level) >= LEVELS.index(cluster.policy.effective(key, labels)), (
                            seed
                        )
                    sharing = (each for each in new_bundles if each.namespace == old.namespace)
                    assert {each.labels.get(key, level) for each in sharing} == {level}, seed
                    if f"{old.path}/README" in files and not old.labels:
                        assert live.labels.keys() <= new.labels.keys(), seed
        assert not run(after, *clusters, keys=keys).raised, seed
    assert count > 30


def test_an_overlay_that_an_unidentified_cluster_may_get_stops_the_raise():
    files = bundle(targetCustomizations=[for_cluster("prod", yaml={"overlays": ["prod"]})])
    assert raised(run(files, on(known=False, web=Ns())))
    files["a/overlays/prod/job.yaml"] = yaml.safe_dump(workload("Job", "new", template(P)))
    assert "a/overlays/prod/job.yaml" in why(run(files, on(known=False, web=Ns())))


def test_a_custom_resource_that_makes_pods_is_a_warning_and_a_blocker_in_git_is_named():
    rollout = "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: a}\nspec: {containers: []}\n"
    result = run(bundle() | {"a/rollout.yaml": rollout}, on(web=Ns()))
    assert raised(result) and "custom resources" in result.warnings[-1].message
    job = yaml.safe_dump(workload("Job", "new", template(P)))
    assert "a/job.yaml" in why(run(bundle() | {"a/job.yaml": job}, on(web=Ns())))


@pytest.mark.parametrize(
    ("labels", "says"),
    [({WARN: B}, "stricter than warn"), ({ENFORCE: P}, "declared privileged"), ({WARN: R}, None)],
)
def test_enforcing_what_was_not_tried_or_was_ruled_out_is_a_warning(labels, says):
    result = run(bundle(labels), on(web=Ns()))
    assert raised(result) == {"a": {ENFORCE: R}}
    assert [says in each.message for each in result.warnings] == [True] * bool(says)


def test_fleet_deploys_a_directory_with_only_fleet_yml_so_its_first_label_would_delete_others():
    files = {"a/fleet.yml": fleet_yaml("web")}
    assert "Fleet would delete team" in why(run(files, on(web=Ns(labels={"team": "a"}))))


def test_overriding_a_merged_level_leaves_a_file_with_no_near_miss():
    text = (
        f"x-common: &common\n  {ENFORCE}: baseline\ndefaultNamespace: web\nnamespaceLabels:\n  <<: *common\n"
    )
    files, cluster = {"a/fleet.yaml": text}, on(web=Ns())
    after = read(patched(files, run(files, cluster)), cluster)
    assert after.bundles[0].labels == {ENFORCE: R} and not after.warnings and not after.holds

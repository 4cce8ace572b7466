"""`status --namespace` says why a label is missing, whatever the cause. Each cause has a namespace."""

from contextlib import ExitStack, closing

import pytest

import fleetns as library
from fleetns.testing import ControlPlane
from tests.support.cluster import eventually
from tests.support.fleet import fleet_crds
from tests.support.policies import GROUP, installed
from tests.support.scene import ENFORCE, Scene, fleet_object, fleet_yaml, fleetns, install_crds, settings
from tests.support.upstream import Upstream, agent_secret

TEAM = {"team": "ml"}
CUSTOMIZED = """\
defaultNamespace: {}
namespaceLabels:
  tier: web
targetCustomizations:
  - name: {env}
    clusterSelector: {{matchLabels: {{env: {env}}}}}
    namespaceLabels:
      team: ml
"""

# The namespace, the exit code, any key that is not as declared, the cause, and words of the answer.
CASES = [
    ("fine", 0, None, None, "in fine/fleet.yaml:3", "in fine/fleet.yaml:8, customization dev"),
    ("typo", 1, None, "Ignored", "bundle shop-typo", "typo/fleet.yaml:2", "Did you mean namespaceLabels?"),
    ("customized", 0, None, "NoMatch", "customized/fleet.yaml:5", "label team", "wants env=prod"),
    ("untargeted", 0, None, "NoMatch", "No bundle applies", "edge-app", "clusterName wants edge-1"),
    ("invalid", 1, None, "Invalid", "invalid/fleet.yaml:3", "Did you mean restricted?"),
    ("held", 1, None, "PruneHeld", "held/fleet.yaml:2", "while its prune is held", "Correct or remove"),
    ("floor", 1, ENFORCE, "BelowFloor", "'privileged' in floor/fleet.yaml:3", "exemptNamespaces"),
    ("pods", 1, ENFORCE, "PodsViolate", "legacy: privileged", "Mend or remove those pods"),
    ("pinned", 1, "team", "Pinned", "pinned by an operator", "declares 'ml'", "change the pin"),
    (
        "shared",
        1,
        "team",
        "Conflict",
        "'ml' in shared/fleet.yaml",
        "'ai' in rival/fleet.yaml",
        "Make them agree",
    ),
    ("unpinned", 1, None, "Refused", "a pin of unpinned", "no teams here"),
    ("forbidden", 1, "team", "Forbidden", "tenant may not patch", "Bind it to a role"),
    ("refused", 1, "team", "Refused", "no teams here", "Change what is declared"),
    ("overruled", 1, "team", "Overruled", "'forced'", "'ml'"),
    ("manifest", 0, None, None, "bundle shop-manifest leaves it to Helm"),
    ("contradicted", 1, "team", "SetByHelm", "a Namespace manifest sets it to 'ai'", "Make them agree"),
    ("paused", 1, "team", "Paused", "paused/fleet.yaml:3", "Remove `paused`"),
    ("paymnets", 1, "team", "NamespaceMissing", "does not exist", "Create it"),
    ("payments", 1, None, "NamespaceMissing", "for the namespace paymnets", "If payments was meant"),
    ("stale", 1, None, "FetchFailed", "repo lost"),
    ("banned", 1, "team", "PolicyViolation", "not being maintained"),
    (
        "unknown",
        1,
        None,
        "NoMatch",
        "no reported bundle",
        "repo lost: it may have",
        "shop-unreadable: it may",
    ),
    ("waiting", 0, None, "FleetNotDeployed", "bundle waiting", "not ready: [database]"),
    ("drifted", 1, "team", "Drifted", "is 'ai' (set by kubectl-label)", "Run fleetns sync"),
    ("rehearsed", 1, "team", "DryRun", "rehearsed/fleet.yaml:3", "end the dry run"),
    ("abandoned", 1, "team", "Drifted", "NotRunning: repo abandoned", "release abandoned --agent-namespace"),
]


def policy(sort, namespace, binding, **spec):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["namespaces"]}
    version = "v1" if sort == "Validating" else "v1beta1"
    common = {"apiVersion": f"{GROUP}/{version}", "metadata": {"name": namespace}}
    spec["matchConstraints"] = {"resourceRules": [{**rule, "resourceNames": [namespace]}]}
    return [
        {**common, "kind": f"{sort}AdmissionPolicy", "spec": spec},
        {**common, "kind": f"{sort}AdmissionPolicyBinding", "spec": {"policyName": namespace, **binding}},
    ]


def admission_policies():
    refusal = {"expression": "false", "message": "no teams here"}
    force = {"expression": "[JSONPatch{op: 'add', path: '/metadata/labels/team', value: 'forced'}]"}
    mutations = [{"patchType": "JSONPatch", "jsonPatch": force}]
    return [
        *policy("Validating", "refused", {"validationActions": ["Deny"]}, validations=[refusal]),
        *policy("Validating", "unpinned", {"validationActions": ["Deny"]}, validations=[refusal]),
        *policy("Mutating", "overruled", {}, mutations=mutations, reinvocationPolicy="Never"),
    ]


def repo(scene, name, namespace=None):
    made = type(scene.repo)(scene.directory / name, name)
    if namespace:
        made.bundle("app", namespace, TEAM)
        made.commit()
    return made


def shop_repo(scene):
    shop = repo(scene, "shop")
    shop.write("fine/fleet.yaml", CUSTOMIZED.format("fine", env="dev"))
    shop.write("customized/fleet.yaml", CUSTOMIZED.format("customized", env="prod"))
    shop.write("unreadable/fleet.yaml", "namespaceLabels: [")
    shop.bundle("typo", "typo", namespaceLables=TEAM)
    for name, level in (("invalid", "restriced"), ("floor", "privileged"), ("pods", "restricted")):
        shop.bundle(name, name, {ENFORCE: level})
    for name in ("held", "pinned", "shared", "refused", "overruled", "paymnets", "manifest", "contradicted"):
        shop.bundle(name, name, TEAM)
    shop.bundle("rival", "shared", {"team": "ai"})
    shop.bundle("forbidden", "forbidden", TEAM, serviceAccount="tenant")
    shop.bundle("paused", "paused", TEAM, paused=True)
    shop.commit()
    return shop


def run_the_sidecar(scene):
    """Its repos are applied first, and then go wrong."""
    cluster, shop = scene.cluster, shop_repo(scene)
    lost, banned = repo(scene, "lost", "stale"), repo(scene, "banned", "banned")
    pins = [{"namespaces": ["pinned", "unpinned"], "labels": {"team": "platform"}}]
    documents = [
        settings(podSecurity={"floor": "baseline", "holdOnViolations": True}, pins=pins),
        repo(scene, "edge", "untargeted").git_repo(targets=[{"clusterName": "edge-1"}]),
        shop.git_repo(pollingInterval="500ms"),
        lost.git_repo(pollingInterval="500ms"),
        banned.git_repo() | {"metadata": {"name": "banned", "namespace": "tenants"}},
    ]
    scene.sidecar(*scene.configure(*documents), "--cluster-name=dev-1", "--cluster-label=env=dev")
    eventually(
        lambda: all(scene.ready(each)["status"] == "True" for each in ("shop-held", "lost-app", "banned-app"))
    )
    shop.write("held/fleet.yaml", fleet_yaml("held", namespaceLables=TEAM))
    shop.commit()
    lost.path.rename(lost.path.with_name("elsewhere"))
    scene.configure(*documents, fleet_object("Policy", "strict", "tenants", requireServiceAccount=True))
    eventually(lambda: scene.ready("banned-app").get("reason") == "PolicyViolation")
    cluster.edit("banned", {"team": None})
    eventually(lambda: scene.ready("shop-held").get("reason") == "PruneHeld")
    eventually(lambda: scene.ready("lost", "namespacerepos").get("reason") == "FetchFailed")


def sync_from_the_agent(scene):
    cluster = scene.cluster
    deployments = cluster.namespace("cluster")
    cluster.apply(
        fleet_crds()["BundleDeployment"], agent_secret(cluster, deployments, cluster.plane.kubeconfig)
    )
    for name in ("waiting", "drifted"):
        cluster.deploy(deployments, name, name, TEAM)
    failing = {
        "type": "Deployed",
        "status": "False",
        "message": "dependent bundle(s) are not ready: [database]",
    }
    path = cluster.path("BundleDeployment", "waiting", deployments)
    cluster.patch(f"{path}/status", {"status": {"conditions": [failing]}})
    library.sync(from_agent=True, **scene.options())
    cluster.edit("drifted", {"team": "ai"})


def agent_for(scene, name, **options):
    source = repo(scene, name)
    source.bundle(name, name, TEAM)
    return library.Agent(source.path, name=name, **scene.options(), **options)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """By namespace. A dry run and a dead sidecar each need an agent's namespace of their own."""
    with ControlPlane() as plane, ExitStack() as stack:
        main, dry, dead = (
            stack.enter_context(closing(Scene(Upstream(plane), tmp_path_factory.mktemp("scene"))))
            for _ in range(3)
        )
        cluster = main.cluster
        install_crds(cluster)
        for name in {case[0] for case in CASES} - {"paymnets"}:
            cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for name, value in (("manifest", "ml"), ("contradicted", "ai")):
            metadata = {"name": name, "labels": {"team": value}}
            cluster.apply(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, manager="fleetagent"
            )
        cluster.account("tenant")
        cluster.privileged_pod("pods", "legacy")
        stack.enter_context(installed(cluster, admission_policies()))
        stack.enter_context(agent_for(dry, "rehearsed", dry_run=True))
        with agent_for(dead, "abandoned"):
            run_the_sidecar(main)
            sync_from_the_agent(main)
            eventually(lambda: dead.repo_verdict("abandoned") and dry.repo_verdict("rehearsed"))
        cluster.edit("abandoned", {"team": None})
        yield lambda name: {"rehearsed": dry, "abandoned": dead}.get(name, main)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_each_cause_is_named_with_its_place_and_its_remedy(scenes, case):
    name, code, key, reason, *words = case
    scene = scenes(name)
    run = fleetns("status", "--namespace", name, *scene.where(), code=code)
    assert [word for word in words if word not in run.out] == [], run.out
    assert ("a pin of" in run.text) == (name == "unpinned")

    found = library.status(name, **scene.options())
    unmet = {row.key: row.reason for row in (*found.keys, *found.missing_keys) if row.reason}
    assert unmet == ({key: reason} if key else {})
    assert reason in [cause.reason for cause in found.causes] if reason else not found.causes
    assert len({(cause.bundle, cause.repo, cause.message) for cause in found.causes}) == len(found.causes)


def test_json_has_each_keys_origin_and_keeps_missing_keys_apart(scenes):
    (team, _) = scenes("fine").command("status", "-n", "fine").json["keys"]
    origin = {"field": "label", "key": "team", "file": "fine/fleet.yaml", "line": 8, "customization": "dev"}
    assert (team["bundle"], team["declared"], team["origin"]) == ("shop-fine", "ml", origin)
    paused = library.status("paused", **scenes("paused").options())
    assert (paused.keys, [(key.value, key.declared) for key in paused.missing_keys]) == ((), [(None, "ml")])


def test_a_namespace_that_does_not_exist_gets_a_near_name(scenes):
    run = fleetns("status", "-n", "forbiden", *scenes("").where(), code=2)
    assert "Did you mean forbidden?" in run.err and "repo lost: it may have keys" in run.err


def test_the_whole_cluster_names_each_reason_and_the_typo(scenes):
    run = fleetns("status", *scenes("").where(), code=1)
    exceptions = run.out.partition("\n\n")[0]
    assert {reason for _, code, _, reason, *_ in CASES if code} - {"NoMatch", "DryRun", "Ignored"} <= {
        word.strip("():,;") for word in exceptions.split()
    }
    assert "typo/fleet.yaml:2" in run.err and "held/fleet.yaml:2" in run.err
    rows = {row.name: row for row in library.status(**scenes("").options()).namespaces}
    reasons = [rows[name].reason for name in ("fine", "stale", "unpinned", "typo")]
    assert reasons == ["Applied", "FetchFailed", "Refused", "Ignored"]
    assert rows["typo"].ready and "typo/fleet.yaml:2" in rows["typo"].message


def test_a_broken_bundle_for_another_namespace_is_a_warning_and_no_cause(scenes):
    found = library.status("unknown", **scenes("").options())
    assert "shop-invalid" not in {cause.bundle for cause in found.causes}
    assert "shop-invalid" in {warning.bundle for warning in found.warnings}

"""The metrics of a real sidecar in each state, and the alerts that the real promtool fires on them."""

import re
import time
from datetime import UTC, datetime

import pytest
import yaml

from fleetns._plan.desired import DesiredState
from fleetns._sidecar.metrics import Metrics
from fleetns._status.health import Health
from tests.support.admission_webhook import serve_admission_webhook
from tests.support.chart import install_chart, may, render_chart
from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent
from tests.support.pods import find
from tests.support.prometheus import (
    NO_TARGET,
    PROMTOOL,
    RULES,
    UNANSWERED,
    Case,
    check_alerts,
    promtool,
    scrape,
)
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import ENFORCE, settings
from tests.support.shield_webhook import Certificates

ALERTS = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
MONITORED = {part: {"enabled": True} for part in ("service", "serviceMonitor", "prometheusRule")}
LAST_FETCH = "fleetns_last_successful_fetch_timestamp_seconds"
EXPIRY = "fleetns_shield_certificate_expiry_timestamp_seconds"
LAST_PASS = "fleetns_last_successful_pass_timestamp_seconds"

needs_promtool = pytest.mark.skipif(not PROMTOOL, reason="promtool is not installed; .ci/run installs it")


def bundles(reason):
    return f'fleetns_bundles_by_reason{{reason="{reason}"}}'


def showing(sidecar, expected):
    """The first scrape that has these values."""

    def look():
        seen = scrape(sidecar)
        assert {name: seen.samples[name] for name in expected} == expected
        return seen

    return eventually(look)


@pytest.fixture
def check(tmp_path):
    """Puts cases to the rule file as it stands, and to the PrometheusRules of two installations."""
    rendered = [tmp_path / "here.yaml", tmp_path / "there.yaml"]
    for file in rendered:
        file.write_text(yaml.safe_dump(find(render_chart(file.stem, MONITORED), "PrometheusRule")["spec"]))

    def run(*cases, **options):
        for files in ([RULES], rendered):
            promtool("check", "rules", *files)
            check_alerts(tmp_path, files, cases, **options)

    run.rendered = rendered
    return run


@needs_promtool
def test_each_lasting_fault_fires_its_own_alert_and_nothing_else_fires_any(scene, cluster, check):
    repo, other, ns = scene.repo, scene.new_repo(), cluster.namespace()
    repo.bundle("app", ns, {"a": "1"})
    other.bundle("app", ns, {"b": "1"})
    repo.commit(), other.commit()
    cluster.account("weak")
    kubeconfig = install_chart(cluster, {"rbac": {"impersonate": ["weak"]}})
    repos = [each.git_repo(pollingInterval="100ms") for each in (repo, other)]
    usual = settings(podSecurity={"holdOnViolations": True, "floor": "baseline"})
    well = {bundles("Applied"): 2, "fleetns_bundles": 2, "fleetns_configuration_valid": 1}
    well |= dict.fromkeys(("fleetns_repos_failing", "fleetns_namespaces_failing"), 0)
    cases = []

    def declare(labels, namespace=ns, **more):
        repo.bundle("app", namespace, labels, **more)
        repo.commit()

    def fault(alert, expected, minutes=90):
        """It lasts, and is then mended. It also passes quickly, which is worth no alert."""
        seen = showing(sidecar, expected)
        assert seen.samples.keys() == healthy.samples.keys()
        lasting, brief = ([(healthy, 5), (seen, length), (healthy, 15)] for length in (minutes, 5))
        cases.append(Case(f"{expected}, lasting", [lasting], {alert} - {None}, set()))
        cases.append(Case(f"{expected}, brief", [brief], set()))
        return seen

    def mend():
        scene.configure(*repos, usual)
        declare({"a": "1"})
        showing(sidecar, well)

    with serve_proxy(cluster.plane) as proxy:
        proxied = proxy.kubeconfig(kubeconfig, scene.directory / "proxied")
        sidecar = scene.sidecar(*scene.configure(*repos, usual), kubeconfig=proxied)
        healthy = showing(sidecar, well)
        assert healthy.samples[LAST_PASS] == pytest.approx(time.time(), abs=60)

        declare({"a": "1"}, cluster.unique("missing"))
        fault(None, {bundles("NamespaceMissing"): 1})
        mend()

        declare({"a": "2"}, serviceAccount="weak")
        fault("FleetnsWriteRefused", {bundles("Forbidden"): 1})
        mend()

        with serve_admission_webhook(cluster.plane) as webhook:
            webhook.force({"a": "theirs"})
            declare({"a": "1"}, cluster.namespace(webhook.prefix))
            fault("FleetnsWriteOverruled", {bundles("Overruled"): 1})
        mend()

        declare({"a": "1", ENFORCE: "privileged"})
        fault("FleetnsBundleFailing", {bundles("BelowFloor"): 1})
        mend()

        cluster.privileged_pod(ns, "root")
        declare({"a": "1", ENFORCE: "restricted"})
        fault("FleetnsLevelHeld", {bundles("PodsViolate"): 1})
        mend()

        declare(None, namespaceLables={"a": "1"})
        fault("FleetnsPruneHeld", {'fleetns_prunes_held{reason="PruneHeld"}': 1, "fleetns_prunes_waiting": 0})
        mend()

        scene.configure(repos[0], usual)
        fault(
            "FleetnsPruneWaiting", {"fleetns_prunes_waiting": 1, 'fleetns_prunes_held{reason="PruneHeld"}': 0}
        )
        mend()

        scene.configure(*repos, settings(podSecurity={"floor": "high"}))
        fault("FleetnsConfigurationNotInForce", {"fleetns_configuration_valid": 0})
        mend()

        proxy.meddle = lambda exchange: Refusal(403) if exchange.writes_namespace else None
        scene.configure(*repos, settings(pins=[{"namespaces": [cluster.namespace()], "labels": {"p": "1"}}]))
        fault("FleetnsOtherErrors", {"fleetns_namespaces_failing": 1})
        proxy.meddle = lambda exchange: None
        mend()

        away = other.path.rename(scene.directory / "away")
        failing = fault("FleetnsFetchFailing", {"fleetns_repos_unreadable": 1, bundles("Applied"): 2})
        time.sleep(2)  # The repo that works is fetched many times meanwhile.
        assert scrape(sidecar).samples[LAST_FETCH] == pytest.approx(failing.samples[LAST_FETCH], abs=1)
        away.rename(other.path)
        eventually(lambda: scrape(sidecar).samples[LAST_FETCH] > failing.at)

        home = cluster.agent_namespace
        role = find(render_chart(home, {}), "Role")
        role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["serviceaccounts"]]
        cluster.apply(role)
        user = f"system:serviceaccount:{home}:fleetns"
        eventually(lambda: not may(cluster, user, "list", "serviceaccounts", namespace=home))
        proxy.end_watches(cleanly=True)
        fault("FleetnsWorkStopped", {"fleetns_work_stopped": 1})

    check(*cases, neighbour=healthy)


@needs_promtool
def test_replicas_restarts_and_death(scene, cluster, check):
    ns = cluster.namespace(annotations={"field.cattle.io/projectId": "c:p"})
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"}, {"a": "1"})
    source = scene.repo.path, "--name", scene.repo.name

    first = scene.sidecar(*source, "--dry-run")
    dry = showing(first, {bundles("DryRun"): 1, "fleetns_dry_run": 1})
    first.terminate()
    leader = scene.sidecar(*source)
    baseline = 'fleetns_namespaces{level="baseline"}'
    healthy = showing(
        leader, {bundles("Applied"): 1, "fleetns_dry_run": 0, baseline: dry.samples[baseline] + 1}
    )
    levels = [value for name, value in healthy.samples.items() if name.startswith("fleetns_namespaces{")]
    assert sum(levels) == len(cluster.get("/api/v1/namespaces")["items"])
    standby = showing(scene.sidecar(*source), {"fleetns_leader": 0, bundles("Applied"): 0, LAST_PASS: 0})
    assert standby.samples.keys() == healthy.samples.keys()
    assert standby.samples[LAST_FETCH] == pytest.approx(time.time(), abs=60)
    FleetAgent(cluster, filters_pod_security=True).sync(ns, annotations={"a": "1"})
    lost = showing(leader, {"fleetns_foreign_keys_lost_total": 1})

    down, key_lost = {"FleetnsDown"}, {"FleetnsForeignKeyLost"}
    check(
        Case("a leader and a standby", [[(healthy, 90)], [(standby, 90)]], set()),
        Case("a dry run", [[(dry, 90)]], set()),
        Case("a dead standby", [[(healthy, 30)], [(standby, 10), (UNANSWERED, 20)]], set()),
        Case("a restart", [[(dry, 10), (UNANSWERED, 5), (healthy, 30)]], set()),
        Case("restarts", [[(dry, 5), (healthy, 5)] * 2], {"FleetnsRestarting"}),
        Case("death", [[(healthy, 10), (UNANSWERED, 15)]], down),
        Case("the target vanishes", [[(healthy, 10), (NO_TARGET, 15)]], down),
        Case("no leader", [[(healthy, 10), (UNANSWERED, 15)], [(standby, 25)]], {"FleetnsNoLeader"}),
        Case("a key is lost before the first scrape", [[(lost, 10)]], key_lost),
        Case("a key is lost, then a restart", [[(healthy, 10), (lost, 5), (dry, 90)]], key_lost),
        neighbour=healthy,
    )
    days = 3 * 24 * 60
    check(
        Case("idle for days", [[(healthy, days)]], set()),
        Case("a key was lost days ago", [[(healthy, 240), (lost, days)]], key_lost, set()),
        neighbour=healthy,
        step=240,
    )
    # Only the chart knows of an installation that Prometheus has not seen for a day.
    gone = Case("gone for days", [[(healthy, 240), (NO_TARGET, days)]], down)
    check_alerts(scene.directory, check.rendered, [gone], neighbour=healthy, step=240)


@needs_promtool
def test_a_certificate_near_its_end(scene, check):
    certificates = Certificates(scene.directory / "tls")
    sidecar = scene.sidecar(scene.repo.path, *certificates.flags)

    def with_days_left(days):
        end = int(time.time()) + days * 24 * 3600
        certificates.issue(not_after=datetime.fromtimestamp(end, UTC))
        return showing(sidecar, {EXPIRY: end, "fleetns_leader": 1})

    fresh, due, near, ended = map(with_days_left, (3650, 15, 13, -1))
    alert = {"FleetnsShieldCertificateExpiring"}
    check(
        Case("far from its end", [[(due, 90)]], set()),
        Case("near its end, through a restart", [[(near, 30), (UNANSWERED, 5), (near, 5)]], alert),
        Case("ended, on one replica of two", [[(fresh, 30)], [(ended, 30)]], alert),
        Case("renewed", [[(near, 30), (fresh, 15)]], alert, set()),
        Case(
            "the replica that had it is replaced",
            [[(fresh, 45)], [(near, 30), (NO_TARGET, 15)]],
            alert,
            set(),
        ),
        neighbour=fresh,
    )
    check(Case("time passes", [[(due, 2 * 24 * 60)]], alert), neighbour=fresh, step=240)


@pytest.mark.parametrize("placement", ["standalone", "injected", "patched"])
def test_the_monitor_leads_to_the_port_under_the_job_that_the_rules_name(placement):
    labels = {"enabled": True, "labels": {"release": "true"}}
    values = MONITORED | {"placement": placement, "serviceMonitor": labels, "prometheusRule": labels}
    manifests = render_chart("agent", values)
    service, monitor, rules = (
        find(manifests, kind) for kind in ("Service", "ServiceMonitor", "PrometheusRule")
    )
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert [each["port"] for each in monitor["spec"]["endpoints"]] == [service["spec"]["ports"][0]["name"]]
    assert [each["metadata"]["labels"]["release"] for each in (monitor, rules)] == ["true", "true"]
    expressions = "".join(alert["expr"] for alert in rules["spec"]["groups"][0]["rules"])
    scopes = re.findall(r"\b(?:up|fleetns_\w+|process_\w+)\b(?:{\s*([^,]*, [^,}]*))?", expressions)
    assert set(scopes) == {f'job="{service["metadata"]["name"]}", namespace="agent"'}


def test_every_alert_is_documented_and_every_reason_of_a_bundle_is_provided_for():
    for alert in ALERTS:
        assert alert["annotations"].keys() == {"summary", "description"}
        assert all(text.endswith(".") for text in alert["annotations"].values())
        assert alert["labels"]["severity"] in {"critical", "warning", "info"}
    families = {each.name: each for each in Metrics(DesiredState, Health, dry_run=False).registry.collect()}
    published = {sample.labels["reason"] for sample in families["fleetns_bundles_by_reason"].samples}
    alerted = set("|".join(re.findall(r'reason=~?"(.*?)"', RULES.read_text())).split("|"))
    assert alerted <= published
    assert published - alerted == {"Applied", "Paused", "DryRun", "NamespaceMissing", "PruneHeld", "Empty"}

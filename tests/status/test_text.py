"""The text of `status` fits a screen, whatever the size of the installation."""

from fleetns import BundleStatus, RepoStatus, Status
from fleetns._cli.output.tables import print_overview


def bundle(name, reason="Applied", message=""):
    about = {"repo": "shop", "namespace": name, "identity": "fleetns", "revision": ""}
    return BundleStatus(name=name, ready=reason == "Applied", reason=reason, message=message, **about)


def lines(capsys, bundles, reason="Fetched", message=""):
    verdict = {"ready": reason == "Fetched", "reason": reason, "message": message}
    ready = sum(each.ready for each in bundles)
    repo = RepoStatus(name="shop", revision="", bundles=len(bundles), ready_bundles=ready, **verdict)
    levels = {"restricted": 1200, "baseline": 3, "privileged": 0, "unset": 4}
    print_overview(
        Status(dry_run=False, leader=None, levels=levels, repos=(repo,), bundles=bundles, **verdict), None
    )
    return capsys.readouterr().out.splitlines()


def test_a_few_bundles_are_listed_and_a_thousand_are_counted(capsys):
    healthy = [bundle(f"app-{number}") for number in range(1000)]
    assert [line.split()[0] for line in lines(capsys, healthy[:3])[-3:]] == ["app-0", "app-1", "app-2"]
    shown = lines(capsys, healthy)
    assert shown[:2] == [
        "Ready. 1,000 of 1,000 bundles ready, in 1 repo.",
        "1,207 namespaces: 1,200 restricted, 3 baseline, 0 privileged, 4 with no enforce label.",
    ]
    assert len(shown) < 10 and "-o json" in shown[-1]


def test_a_common_reason_hides_no_other_and_text_stays_text(capsys):
    waiting = [bundle(f"app-{number}", "NamespaceMissing", "not yet") for number in range(500)]
    shown = lines(capsys, [*waiting, bundle("last", "Refused", "[red]\x1b[2J\nno")], "BundlesNotReady", "501")
    assert shown[3:5] == [
        r"Refused: bundle last in last: [red]\x1b[2J\nno",
        "And 497 more (497 NamespaceMissing); -o json lists them all.",
    ]
    assert len(shown) < 24


def test_what_stops_a_whole_repo_is_said_once(capsys):
    stopped = [bundle(f"app-{number}", "NotRunning", "no sidecar") for number in range(500)]
    shown = lines(capsys, [*stopped, bundle("web", "Drifted", "label a")], "NotRunning", "no sidecar")
    assert shown[:3] == ["NotRunning: repo shop: no sidecar", "Drifted: bundle web in web: label a", ""]

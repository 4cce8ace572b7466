import pytest

from fleetns._bundle.names import bundle_name

DIGITS = "1234567890" * 6


@pytest.mark.parametrize(
    ("repo", "path", "options", "name"),
    [
        ("repo", ".", "", "repo"),
        ("repo", "./apps/web/", "", "repo-apps-web"),
        ("repo", "a--b", "", "repo-a-b"),
        ("repo", "apps/Web", "", "repo-apps-web-d7782c79"),
        ("repo", "apps/my_app", "", "repo-apps-my-app-d9b93c17"),
        ("repo", "apps/caf\u00e9", "", "repo-apps-caf-32e87ba6"),
        ("my.repo", "charts/v1.2", "", "my-repo-charts-v1-2-fac2dcd1"),
        ("repo", "apps/web", "fleet.yaml", "repo-apps-web-fleet"),
        ("repo", "apps/web", "env/dev.fleet.yaml", "repo-apps-web-env-dev-fleet-084434f2"),
        (
            "platform-config",
            "clusters/production/Monitoring/kube_prometheus_stack",
            "",
            "platform-config-clusters-production-monitoring-5d698",
        ),
        (f"{DIGITS[:53]}a", ".", "", f"{DIGITS[:47]}-fdba4"),
        (DIGITS[:46], "1234567", "", f"{DIGITS[:46]}-d0bce"),
        ("---", ".", "", "9efc314b65237d5d646e1b81"),
    ],
)
def test_names_equal_fleets(repo, path, options, name):
    assert bundle_name(repo, path, options) == name

"""What the NamespaceSummary says, and when. Pure."""

import pytest
import yaml

from fleetns._model.problems import Problem
from fleetns._status.health import Health, Readiness, count_levels
from fleetns._status.summary import Debounce, NamespaceSummaryStatus, summary_status
from tests.reconcile.test_status import shape
from tests.support.scene import ROOT

READY = Readiness("True", "Applied", "")
INVALID = Readiness("False", "Invalid", "a tenant's text", stalled=True)
RETRYING = Readiness("False", "ProgressingWithRetry", "")
UNFETCHED = Readiness("False", "FetchFailed", "")
WAITS = [
    Readiness("False", "NamespaceMissing", ""),
    Readiness("False", "PodsViolate", ""),
    Readiness("False", "PruneHeld", ""),
    Readiness("False", "DryRun", "", stalled=True),
    Readiness("Unknown", "Paused", ""),
]


def health(*bundles, repo=READY, settled=True, trouble=None, levels=()):
    return Health(
        repos={"shop": repo},
        bundles={("shop", f"b{number}"): each for number, each in enumerate(bundles)},
        levels=count_levels(levels),
        settled=settled,
        trouble=trouble and Problem(message="", reason=trouble),
    )


def status(seen):
    return summary_status(seen, source="files", dry_run=False).wire()


def conditions(seen):
    return [(each["type"], each["status"], each["reason"]) for each in status(seen)["conditions"]]


def writes(before, *spells):
    """The seconds at which a new leader writes, when each `Health` holds for so many seconds."""
    debounce, stored, times = Debounce(), status(before), []
    for now, seen in enumerate(seen for seen, seconds in spells for _ in range(seconds)):
        if debounce.is_due(stored, status(seen), seen, now):
            stored = status(seen)
            times.append(now)
            debounce.reset()
    return times


def test_the_crd_matches_the_model_and_has_no_spec():
    (version,) = yaml.safe_load((ROOT / "deploy/crds/namespacesummaries.yaml").read_text())["spec"][
        "versions"
    ]
    (schema,) = version["schema"]["openAPIV3Schema"]["properties"].values()
    model = NamespaceSummaryStatus.model_json_schema()
    for part in (model, model["$defs"]["Levels"]):
        del part["required"]  # Always written, but a later release may stop.
    assert shape(schema, {}) == shape(model, model["$defs"])


def test_waits_change_no_condition():
    waiting = health(READY, *WAITS, repo=Readiness("False", "BundlesNotReady", "", stalled=True))
    assert status(waiting)["conditions"] == status(health())["conditions"]
    assert conditions(waiting) == [("Ready", "True", "NoFailures")]
    assert [status(waiting)[count] for count in ("bundles", "readyBundles", "failingBundles")] == [6, 1, 0]


def test_failures_are_named_with_their_reasons():
    seen = health(READY, INVALID, RETRYING, WAITS[0], repo=UNFETCHED)
    assert conditions(seen) == [("Ready", "False", "BundlesFailing"), ("Stalled", "True", "BundlesFailing")]
    assert {each["message"] for each in status(seen)["conditions"]} == {
        "2 bundles failing: b1 (Invalid), b2 (ProgressingWithRetry). 1 repo failing: shop (FetchFailed). "
        "Run `fleetns status` on that cluster"
    }
    assert conditions(health(READY, repo=UNFETCHED))[1] == ("Reconciling", "True", "FetchFailed")
    assert conditions(health(READY, trouble="Forbidden"))[1] == ("Stalled", "True", "Forbidden")
    assert conditions(health(Readiness("False", "Empty", "", stalled=True)))[0][1] == "False"


def test_the_message_is_one_short_line_whatever_the_names():
    names = [f"{number:04}\n\x1b{'x' * 300}" for number in range(2000)]
    seen = Health(
        repos=dict.fromkeys(names, RETRYING),
        bundles={("shop", name): RETRYING for name in reversed(names)},
        levels=count_levels([]),
    )
    message = status(seen)["conditions"][0]["message"]
    assert message.isprintable() and len(message) < 900
    assert message.startswith("2,000 bundles failing: 0000") and message.endswith("on that cluster")
    assert "and 1,995 more" in message


WELL, BROKEN, OFFLINE = health(READY, READY), health(READY, INVALID), health(READY, READY, repo=UNFETCHED)
STARTING = health(settled=False)


@pytest.mark.parametrize(
    ("before", "spells", "expected"),
    [
        pytest.param(WELL, [(STARTING, 60), (WELL, 60)], [], id="start-up"),
        pytest.param(OFFLINE, [(STARTING, 60), (OFFLINE, 60)], [], id="start-up while a fetch fails"),
        pytest.param(
            BROKEN, [(health(INVALID, settled=False), 60), (BROKEN, 60)], [], id="a slow first pass"
        ),
        pytest.param(WELL, [(OFFLINE, 10), (WELL, 1)] * 5, [], id="fetches that fail now and then"),
        pytest.param(WELL, [(health(READY, RETRYING), 10), (WELL, 60)], [], id="a passing retry"),
        pytest.param(BROKEN, [(health(RETRYING, INVALID), 10), (BROKEN, 60)], [], id="one beside a failure"),
        pytest.param(WELL, [(BROKEN, 2), (WELL, 60)], [], id="an error between the pieces of a commit"),
        pytest.param(WELL, [(health(trouble="Unreachable"), 10), (WELL, 9)], [], id="a short outage"),
        pytest.param(
            WELL, [(health(READY, READY, levels=["unset"]), 1), (WELL, 9)], [], id="a level's blink"
        ),
        pytest.param(WELL, [(BROKEN, 60), (WELL, 60)], [2, 62], id="a failure, and its end"),
        pytest.param(WELL, [(OFFLINE, 60), (WELL, 60)], [15, 62], id="a fetch that keeps failing"),
        pytest.param(WELL, [(OFFLINE, 8), (health(READY, RETRYING), 8)], [15], id="reasons that alternate"),
        pytest.param(BROKEN, [(health(settled=False, trouble="Forbidden"), 60)], [2], id="trouble"),
        pytest.param(WELL, [(health(RETRYING, settled=False), 60)], [15], id="a pass that never ends"),
        pytest.param(
            WELL, [(health(*[READY] * n), 1) for n in range(3, 10)], [2, 5], id="counts that keep moving"
        ),
        pytest.param(
            WELL,
            [(health(READY), 2), (health(RETRYING), 14), (health(READY), 9)],
            [18],
            id="new counts do not hasten a retry",
        ),
    ],
)
def test_only_what_lasts_is_written(before, spells, expected):
    assert writes(before, *spells) == expected

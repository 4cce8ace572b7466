"""The checker has to fail on a product that is wrong. Each build is a patched copy of the package."""

import random
import shutil
from pathlib import Path

import pytest

import fleetns
from tests.chaos import checker, faults
from tests.chaos.authors import Authors
from tests.chaos.processes import PATIENCE
from tests.chaos.stage import Stage, ViolationError

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="usage is read from /proc"),
]

LEAK = """
        self.hoard = [*getattr(self, "hoard", ()), b"x" * (16 << 20), *(open("/dev/null") for _ in range(40))]
        for _ in range(20):
            threading.Thread(target=threading.Event().wait, daemon=True).start()"""

NEVER_HAPPENS = checker.CONVERGED, checker.REPAIRED, checker.PRUNED, checker.BORN
"""These fail only when the patience runs out."""


def pushes(stage):
    for name in stage.followed:
        stage.push(name, *[Authors.drop_pod_security] * 4, *[Authors.rename, Authors.move_key] * 3)
        stage.hook(name, stage.veteran)


def holds(stage):
    for hold in stage.holds.values():
        hold.begin()


def deliveries(stage):
    for _ in range(6):  # A build that prunes at once may still lose the race with a delivery.
        stage.deliveries.deliver(Authors.rename, Authors.move_key)


def deployments(stage):
    for _ in range(5):
        stage.shielding.deploy()
        stage.shielding.drain()
    with faults.shields_certificate_expires(stage) as missed:
        missed()


# File, right text, wrong text, the property that fails, what the evidence has to mention, and the story.
BUILDS = {
    "overwrites other people's keys": (
        "_plan/writes.py",
        "{**staying, **won}",
        '{**{key: "x" for key in self._now.values if "owner" in key.name}, **staying, **won}',
        checker.FOREIGN,
        ["theirs.example.com/owner: 'platform' to 'x'"],
        pushes,
    ),
    "forgets displaced pod-security values": (
        "_plan/decisions.py",
        "self._decisions.displaced[key] = old",
        "pass",
        checker.FOREIGN,
        ["was to be given back"],
        pushes,
    ),
    "lets go before the next holder takes": (
        "_plan/writes.py",
        "for claim in self._claims:\n            yield from self._take(claim)",
        "for claim in self._claims:\n            yield from self._let_go(claim)\n"
        "        for claim in self._claims:\n            yield from self._take(claim)",
        checker.DECLARED,
        ["to None, though fleetns/"],
        pushes,
    ),
    "prunes as fleet-default": (
        "_plan/claims.py",
        "account=account,\n        declaration=moved,",
        "account=accounts.resolve(None),\n        declaration=moved,",
        checker.IDENTITY,
        [":fleet-default"],
        pushes,
    ),
    "never prunes": (
        "_plan/writes.py",
        "elif held != staying",
        "elif False",
        checker.CONVERGED,
        ["is held by"],
        pushes,
    ),
    "leaks": (
        "_sidecar/controller.py",
        "self._redeclared |= change.namespaces",
        "self._redeclared |= change.namespaces" + LEAK.replace("\n", "\n    "),
        checker.FLAT,
        ["mebibytes grew", "threads grew", "descriptors grew"],
        pushes,
    ),
    "prunes what is held": (
        "_plan/prunes.py",
        "if _covers(hold, prune)]",
        "if _covers(hold, prune) and hold.delay is not None]",
        checker.HELD,
        ["though its prune was to be held"],
        holds,
    ),
    "prunes a paused bundle": (
        "_plan/claims.py",
        "Stance.PAUSED if declaration.paused else Stance.ACTIVE",
        "Stance.ACTIVE",
        checker.HELD,
        ["hold-4 example.com/held-1: 'kept' to None"],
        holds,
    ),
    "does not repair what is held": (
        "_plan/decisions.py",
        "if value != current and not taken",
        "if False and not taken",
        checker.REPAIRED,
        ["example.com/held-1 is 'mine', not 'kept'"],
        holds,
    ),
    "never lifts a hold": (
        "_plan/prunes.py",
        "    doubts = [",
        "    covering = holds_on.__dict__.setdefault(prune.key, covering)\n    doubts = [",
        checker.PRUNED,
        ["example.com/held-1 is 'kept', not None"],
        holds,
    ),
    "has no prune delay": (
        "_sources/holds.py",
        "delay=flags.prune_delay)",
        "delay=0)",
        checker.DELIVERED,
        ["though fleetns/fleet-agent/"],
        deliveries,
    ),
    "lets the agent delete": (
        "_admission/updates.py",
        "if manager in _AGENT:\n        return _undo(old, new)",
        "if manager in _AGENT:\n        return []",
        checker.SHIELDED,
        ["to None, by the agent"],
        deployments,
    ),
    "fails closed": (
        "_admission/shield-webhook.yaml",
        "failurePolicy: Ignore",
        "failurePolicy: Fail",
        checker.OPEN,
        ["failed calling webhook"],
        deployments,
    ),
    "gives a new namespace nothing": (
        "_admission/creations.py",
        "if not values:",
        "if True:",
        checker.BORN,
        ["is born without pod-security.kubernetes.io/enforce"],
        deployments,
    ),
    "gives a new namespace the wrong values": (
        "_admission/creations.py",
        "{**given, **values}",
        '{**given, **dict.fromkeys(values, "baseline")}',
        checker.BORN,
        ["None to 'baseline', for fleetns/"],
        deployments,
    ),
}


def build_with(directory, file, right, wrong):
    shutil.copytree(Path(fleetns.__file__).parent, directory / "fleetns")
    path = directory / "fleetns" / file
    source = path.read_text()
    assert source.count(right) == 1, f"the patch no longer applies to {file}"
    path.write_text(source.replace(right, wrong))
    return directory


def tell(stories, plane, directory, build, patience=PATIENCE):
    with Stage(plane, directory, random.Random(1), build=build, with_sync=False) as stage:
        stage.open(patience)
        for story in stories:
            story(stage)
        stage.verdict(patience)


def test_the_product_as_it_is_passes_the_same_stories(plane, tmp_path):
    tell([pushes, holds, deliveries, deployments], plane, tmp_path, None)


@pytest.mark.parametrize("name", BUILDS)
def test_the_checker_fails_a_build_that(plane, witnesses, tmp_path, name):
    *patch, broken, mentions, story = BUILDS[name]
    build = build_with(tmp_path / "build", *patch)
    with witnesses.excusing(plane), pytest.raises(ViolationError) as failure:
        tell([story], plane, tmp_path, build, 8 if broken in NEVER_HAPPENS else PATIENCE)
    evidence = "\n".join(each.evidence for each in failure.value.violations if each.property == broken)
    assert all(mention in evidence for mention in mentions), failure.value

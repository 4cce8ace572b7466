"""The checker has to fail on a product that is wrong. Each build is a patched copy of the package."""

import random
import shutil
from pathlib import Path

import pytest

import fleetns
from tests.chaos.authors import Authors
from tests.chaos.checker import CONVERGED, DECLARED, FLAT, FOREIGN, IDENTITY
from tests.chaos.stage import Stage, ViolationError

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="usage is read from /proc"),
]

LEAK = """
        self.hoard = [*getattr(self, "hoard", ()), b"x" * (16 << 20), *(open("/dev/null") for _ in range(40))]
        for _ in range(20):
            threading.Thread(target=threading.Event().wait, daemon=True).start()"""

# File, right text, wrong text, the property that fails, and what the evidence has to mention.
BUILDS = {
    "overwrites other people's keys": (
        "_plan/writes.py",
        "{**staying, **won}",
        '{**{key: "x" for key in self._now.values if "owner" in key.name}, **staying, **won}',
        FOREIGN,
        ["theirs.example.com/owner: 'platform' to 'x'"],
    ),
    "forgets displaced pod-security values": (
        "_plan/decisions.py",
        "self._decisions.displaced[key] = old",
        "pass",
        FOREIGN,
        ["was to be given back"],
    ),
    "lets go before the next holder takes": (
        "_plan/writes.py",
        "for claim in self._claims:\n            yield from self._take(claim)",
        "for claim in self._claims:\n            yield from self._let_go(claim)\n"
        "        for claim in self._claims:\n            yield from self._take(claim)",
        DECLARED,
        ["to None, though fleetns/"],
    ),
    "prunes as fleet-default": (
        "_plan/claims.py",
        "account=account,\n        declaration=moved,",
        "account=accounts.resolve(None),\n        declaration=moved,",
        IDENTITY,
        [":fleet-default"],
    ),
    "never prunes": (
        "_plan/writes.py",
        "elif held != staying",
        "elif False",
        CONVERGED,
        ["is held by"],
    ),
    "leaks": (
        "_sidecar/controller.py",
        "self._redeclared |= change.namespaces",
        "self._redeclared |= change.namespaces" + LEAK.replace("\n", "\n    "),
        FLAT,
        ["mebibytes grew", "threads grew", "descriptors grew"],
    ),
}


def build_with(directory, file, right, wrong):
    shutil.copytree(Path(fleetns.__file__).parent, directory / "fleetns")
    path = directory / "fleetns" / file
    source = path.read_text()
    assert source.count(right) == 1, f"the patch no longer applies to {file}"
    path.write_text(source.replace(right, wrong))
    return directory


def tell_story(plane, directory, build, **patience):
    with Stage(plane, directory, random.Random(1), build=build, with_sync=False) as stage:
        stage.open()
        for name in stage.followed:
            stage.push(name, *[Authors.drop_pod_security] * 4, *[Authors.rename, Authors.move_key] * 3)
            stage.hook(name, stage.veteran)
        stage.verdict(**patience)


def test_the_product_as_it_is_passes_the_same_story(plane, tmp_path):
    tell_story(plane, tmp_path, None)


@pytest.mark.parametrize("name", BUILDS)
def test_the_checker_fails_a_build_that(plane, witnesses, tmp_path, name):
    *patch, broken, mentions = BUILDS[name]
    build = build_with(tmp_path / "build", *patch)
    with witnesses.excusing(plane), pytest.raises(ViolationError) as failure:
        tell_story(plane, tmp_path, build, **({"patience": 2} if broken == CONVERGED else {}))
    evidence = "\n".join(each.evidence for each in failure.value.violations if each.property == broken)
    assert all(mention in evidence for mention in mentions), failure.value

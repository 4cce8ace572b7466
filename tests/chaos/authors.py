"""What git declares, and the seeded changes that its authors make to that.

Nobody can tell which commit an agent has seen, so between two checkpoints the authors keep to two rules: a
key that has been dropped is not declared again, and only one repo changes a given key. A key that the newest
commits declare is then declared by every commit that an agent could be acting on since it was first added.
"""

import itertools
from dataclasses import dataclass, field, replace

from tests.support.scene import ENFORCE

FIELDS = ("labels", "annotations")
POD_SECURITY = {
    ("labels", ENFORCE): ("baseline", "restricted"),
    ("labels", f"{ENFORCE}-version"): ("v1.28", "v1.29", "v1.30"),
}
ORDINARY = [(kind, f"example.com/key-{n}") for kind in FIELDS for n in range(4)]
STAMP = ("annotations", "example.com/commit")
ACCOUNTS = [f"tenant-{n}" for n in range(48)]
OWNER = {(kind, "theirs.example.com/owner"): "platform" for kind in FIELDS}
AGENT_REPO = "fleet-agent"
"""The repo that all BundleDeployments belong to."""


@dataclass(frozen=True)
class Bundle:
    repo: str
    directory: str
    account: str
    namespace: str
    values: dict = field(default_factory=dict)
    held: bool = False
    """Whether git leaves in doubt that it still declares them."""

    @property
    def manager(self):
        return f"fleetns/{self.repo}/{self.repo}-{self.directory}"

    def setting(self, key, value):
        return replace(self, values={**self.values, key: value})

    def without(self, key):
        return replace(self, values={k: v for k, v in self.values.items() if k != key})


def maps_of(values):
    return {kind: {key[1]: value for key, value in values.items() if key[0] == kind} for kind in FIELDS}


def declarations(bundles):
    """By namespace and key: the value that each manager gives it."""
    found = {}
    for bundle in bundles:
        for key, value in bundle.values.items():
            found.setdefault((bundle.namespace, key), {})[bundle.manager] = value
    return found


class Authors:
    """Each change takes a bundle, and gives the bundles that go and those that come."""

    def __init__(self, rng, beacons, namespaces, bundles_per_repo):
        """`beacons` has a namespace for each repo."""
        self._rng = rng
        self._namespaces = namespaces
        self._size = bundles_per_repo
        self._serials = itertools.count()
        self._accounts = itertools.cycle(ACCOUNTS)
        self._dropped, self._changed_by = set(), {}
        self.bundles = []
        self.beacons = {}
        """For each repo, a bundle in a namespace of its own that shows which commit has been applied."""
        for repo, namespace in beacons.items():
            self.beacons[repo] = Bundle(repo, "beacon", "beacon", namespace)
            while len(self.of(repo)) < bundles_per_repo:
                self._try(repo, [], [self._newcomer(repo)])
        self.checkpoint()

    @property
    def everything(self):
        return [*self.bundles, *self.beacons.values()]

    def of(self, repo):
        return [bundle for bundle in self.bundles if bundle.repo == repo]

    def checkpoint(self):
        self._dropped, self._changed_by = set(), {}

    def freeze(self):
        """Until the next checkpoint, nobody changes again a key that has been changed."""
        self._changed_by = dict.fromkeys(self._changed_by)

    def stamp(self, repo):
        self.beacons[repo] = self.beacons[repo].setting(STAMP, str(next(self._serials)))

    def make(self, repo, change=None):
        """Makes one change that keeps to the rules, and returns its name. None if it finds no such change."""
        for _ in range(50):
            chosen = change or self._rng.choice(CHANGES)
            outcome = chosen(self, self._rng.choice(self.of(repo)))
            if outcome and self._try(repo, *outcome):
                return chosen.__name__
        return None

    def touch_all(self, repo):
        value = str(next(self._serials))
        for bundle in self.of(repo):
            self._try(repo, [bundle], [bundle.setting(("labels", f"example.com/{bundle.directory}"), value)])

    def set_key(self, bundle):
        return [bundle], [bundle.setting(*self._entry())]

    def drop_key(self, bundle):
        return bundle.values and ([bundle], [bundle.without(self._key_of(bundle))])

    def drop_pod_security(self, bundle):
        keys = [key for key in bundle.values if key in POD_SECURITY]
        return keys and ([bundle], [bundle.without(self._rng.choice(keys))])

    def rename(self, bundle):
        return [bundle], [replace(bundle, **self._identity())]

    def move_key(self, bundle):
        if not bundle.values:
            return None
        key, heir = self._key_of(bundle), self._neighbour(bundle, self.of(bundle.repo))
        return [bundle, heir], [bundle.without(key), heir.setting(key, bundle.values[key])]

    def share_key(self, bundle):
        """Declares what a bundle of any repo already does, which is how a key starts to change repos."""
        other = self._neighbour(bundle, self.bundles)
        if not other.values:
            return None
        key = self._key_of(other)
        return [bundle], [bundle.setting(key, other.values[key])]

    def retarget(self, bundle):
        return [bundle], [replace(bundle, namespace=self._rng.choice(self._namespaces))]

    def add_bundle(self, bundle):
        return [], [self._newcomer(bundle.repo)]

    def delete_bundle(self, bundle):
        return [bundle], []

    def _try(self, repo, going, coming):
        bundles = [bundle for bundle in self.bundles if bundle not in going] + coming
        before, after = declarations(self.bundles), declarations(bundles)
        changed = {slot for slot in before.keys() | after.keys() if before.get(slot) != after.get(slot)}
        size = sum(bundle.repo == repo for bundle in bundles)
        if (
            not changed
            or size > self._size + 3
            or size < min(self._size - 3, len(self.of(repo)))
            or any(len(set(values.values())) > 1 for values in after.values())
            or any(self._changed_by.get(slot, repo) != repo for slot in changed)
            or self._dropped & after.keys()
        ):
            return False
        self._dropped |= before.keys() - after.keys()
        self._changed_by |= dict.fromkeys(changed, repo)
        self.bundles = bundles
        return True

    def _identity(self):
        taken = {bundle.account for bundle in self.bundles}
        account = next(account for account in self._accounts if account not in taken)
        return {"directory": f"b{next(self._serials)}", "account": account}

    def _newcomer(self, repo):
        values = dict(self._entry() for _ in range(3))
        return Bundle(repo, **self._identity(), namespace=self._rng.choice(self._namespaces), values=values)

    def _neighbour(self, bundle, among):
        """Another bundle of the same namespace, or a new one."""
        others = [other for other in among if other.namespace == bundle.namespace and other != bundle]
        if others:
            return self._rng.choice(others)
        return Bundle(bundle.repo, **self._identity(), namespace=bundle.namespace)

    def _entry(self):
        key = self._rng.choice([*ORDINARY, *POD_SECURITY, *POD_SECURITY])
        return key, self._rng.choice(POD_SECURITY.get(key, ("red", "green", "blue")))

    def _key_of(self, bundle):
        return self._rng.choice(sorted(bundle.values))


CHANGES = [
    *[Authors.set_key, Authors.rename, Authors.move_key] * 2,
    Authors.drop_key,
    Authors.drop_pod_security,
    Authors.share_key,
    Authors.retarget,
    Authors.add_bundle,
    Authors.delete_bundle,
]

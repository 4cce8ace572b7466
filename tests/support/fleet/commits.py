"""A seeded series of commits to bundles that share namespaces."""

import os
from dataclasses import dataclass
from itertools import count

from tests.support.fleet.removals import FIELDS
from tests.support.scene import ENFORCE

SEED = int(os.environ.get("FLEETNS_TEST_SEED", "1"))


@dataclass
class Bundle:
    namespace: str
    keys: dict
    """Values by field and key. Only the level is in several bundles, and they agree on it."""


class Author:
    """Changes the work tree, and knows what it declares.

    Each namespace starts with a bundle, and `shared` of them with two. Bundles move first to `spare` ones.
    """

    def __init__(self, repo, namespaces, random, *, shared=2, spare=()):
        self._repo, self._namespaces, self._random = repo, namespaces, random
        self._numbers, self._bundles, self._spare = count(), {}, list(spare)
        for namespace in [*namespaces, *namespaces[:shared]]:
            self._add(namespace)
        self._write()

    def changes(self, each):
        """Makes `each` changes of every kind, in a random order, and yields after every one."""
        kinds = [self._edit, self._rename, self._move_key, self._move, self._split, self._delete] * each
        self._random.shuffle(kinds)
        for change in kinds:
            directory = self._random.choice(sorted(self._bundles))
            change(directory, self._bundles[directory])
            self._write()
            yield f"{change.__name__.strip('_')} {directory}"

    def declared(self):
        """Values by namespace, field and key."""
        return {
            (bundle.namespace, *key): value
            for bundle in self._bundles.values()
            for key, value in bundle.keys.items()
        }

    def bundles(self):
        """By the names that Fleet gives them."""
        return {"-".join([self._repo.name, *path.split("/")]): each for path, each in self._bundles.items()}

    def holdings(self):
        """What `held_by_fleetns` should come to."""
        return {
            (name, (bundle.namespace, *key)) for name, bundle in self.bundles().items() for key in bundle.keys
        }

    def _edit(self, directory, bundle):
        for key in self._some(bundle):
            del bundle.keys[key]
        for key in bundle.keys.keys() - {("labels", ENFORCE)}:
            bundle.keys[key] += "x"
        bundle.keys |= self._new_keys(2)

    def _rename(self, directory, bundle):
        new = self._new_directory()
        (self._repo.path / new).parent.mkdir(exist_ok=True)
        self._repo.git("mv", directory, new)
        self._bundles[new] = self._bundles.pop(directory)

    def _move_key(self, directory, bundle):
        for other in self._bundles.values():
            if other is not bundle and other.namespace == bundle.namespace:
                other.keys |= {key: bundle.keys.pop(key) for key in self._some(bundle)}
                return
        self._split(directory, bundle)

    def _move(self, directory, bundle):
        others = [ns for ns in self._namespaces if ns != bundle.namespace]
        bundle.namespace = self._spare.pop() if self._spare else self._random.choice(others)

    def _split(self, directory, bundle):
        taken = {key: bundle.keys.pop(key) for key in self._some(bundle)}
        self._bundles[self._new_directory()] = Bundle(bundle.namespace, taken)

    def _delete(self, directory, bundle):
        self._repo.remove(directory)
        del self._bundles[directory]
        if len(self._bundles) < len(self._namespaces):
            self._add(self._random.choice(self._namespaces))

    def _add(self, namespace):
        keys = {("labels", ENFORCE): "restricted", **self._new_keys(4)}
        self._bundles[self._new_directory()] = Bundle(namespace, keys)

    def _some(self, bundle):
        return self._random.sample(sorted(bundle.keys), (len(bundle.keys) + 1) // 2)

    def _new_keys(self, number):
        return {(self._random.choice(FIELDS), f"key-{next(self._numbers)}"): "v" for _ in range(number)}

    def _new_directory(self):
        return f"{self._random.choice(['apps', 'infra'])}/{self._random.choice('az')}{next(self._numbers)}"

    def _write(self):
        for directory, bundle in self._bundles.items():
            maps = [
                {key: value for (of, key), value in bundle.keys.items() if of == field} for field in FIELDS
            ]
            self._repo.bundle(directory, bundle.namespace, *maps)

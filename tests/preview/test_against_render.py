"""For generated repos, edits and clusters, the preview is the difference between two renders."""

import itertools
import os
import random
import shutil

import pytest
import yaml

import fleetns
from tests.preview.helpers import DISPLAY_NAME, by_cluster, cluster, expression, git_repo, selector, write
from tests.support.scene import fleet_object

SEEDS = int(os.environ.get("FLEETNS_TEST_SEEDS", "0"))
LABELS = {"env": ["dev", "prod"], "region": ["eu", "us"], DISPLAY_NAME: ["ash", "birch"]}
NAMESPACES = ["web", "db", "cache"]


class Estate:
    """No two bundles share a key, so that there is no conflict, which a render would not show."""

    def __init__(self, repo, seed, *, repos, clusters):
        self.repo, self.chance, self.numbers = repo, random.Random(seed), itertools.count()
        self.bundles = {}
        for _ in range(5):
            self.add_bundle()
        self.repos = {name: self.git_repo(name) for name in repos}
        self.clusters = {name: self.cluster(name) for name in clusters}
        self.group = self.labels_of_group()

    def criteria(self):
        key = self.chance.choice(list(LABELS))
        value, values = (
            self.chance.choice(LABELS[key]),
            self.chance.sample(LABELS[key], self.chance.randint(1, 2)),
        )
        return self.chance.choice(
            [
                selector(**{key: value}),
                selector(env="prod", region=self.chance.choice(LABELS["region"])),
                expression(key, self.chance.choice(["In", "NotIn"]), *values),
                expression(key, self.chance.choice(["Exists", "DoesNotExist"])),
                {"clusterName": self.chance.choice(LABELS[DISPLAY_NAME])},
                {"clusterGroup": "edge"},
                {"clusterSelector": {}},
            ]
        )

    def keys(self, number):
        return {
            field: {f"{key}{number}": self.chance.choice("pqr") for key in keys if self.chance.random() < 0.6}
            for field, keys in (("namespaceLabels", "ab"), ("namespaceAnnotations", "c"))
        }

    def customization(self, number):
        more = [{}, {}, {}, {"doNotDeploy": True}, {"defaultNamespace": self.chance.choice(NAMESPACES)}]
        return self.criteria() | self.chance.choice([self.keys(number)] * 3 + [{}]) | self.chance.choice(more)

    def fleet_file(self, number):
        file = {"defaultNamespace": self.chance.choice(NAMESPACES), **self.keys(number)}
        file["targetCustomizations"] = [self.customization(number) for _ in range(self.chance.randrange(4))]
        file["targetCustomizationMode"] = self.chance.choice(["FirstMatch", "AllMatches"])
        return file | ({"overrideTargets": [self.criteria()]} if self.chance.random() < 0.2 else {})

    def git_repo(self, name):
        targets = [self.criteria() for _ in range(self.chance.randint(1, 2))]
        return git_repo(name, *targets, paths=self.chance.sample(["a", "b/*", "c"], 2))

    def cluster(self, name):
        return cluster(
            name, **{k: self.chance.choice(v) for k, v in LABELS.items() if self.chance.random() < 0.7}
        )

    def labels_of_group(self):
        return {"region": self.chance.choice(LABELS["region"])}

    def place(self):
        return f"{self.chance.choice('abc')}/{next(self.numbers)}"

    def add_bundle(self):
        number = next(self.numbers)
        self.bundles[self.place()] = number, self.fleet_file(number)

    def edit(self):
        path = self.chance.choice(sorted(self.bundles))
        number, file = self.bundles[path]
        match self.chance.randrange(9):
            case 0:
                self.add_bundle()
            case 1:
                del self.bundles[path]
            case 2:
                self.bundles[self.place()] = self.bundles.pop(path)
            case 3:
                name = self.chance.choice(sorted(self.repos))
                self.repos[name] = self.git_repo(name)
            case 4:
                self.clusters |= {name: self.cluster(name) for name in list(self.clusters)[:1]}
                self.group = self.labels_of_group()
            case 5:
                self.chance.shuffle(file["targetCustomizations"])
            case _:
                fresh = self.fleet_file(number)
                file |= {field: fresh[field] for field in self.chance.sample(sorted(fresh), 2)}

    def save(self):
        for directory in "abc":
            shutil.rmtree(self.repo.path / directory, ignore_errors=True)
        for path, (_, file) in self.bundles.items():
            self.repo.write(f"{path}/fleet.yaml", yaml.safe_dump(file))
        group = fleet_object("ClusterGroup", "edge", spec={"selector": {"matchLabels": self.group}})
        write(self.repo, "config/all.yaml", group, *self.repos.values(), *self.clusters.values())

    def rendered(self, **which):
        found = {}
        for name in self.repos:
            rendering = fleetns.render(".", config=["config"], name=name, **which)
            assert not rendering.errors
            for each in rendering.bundles:
                found |= {(each.namespace, k): v for k, v in (each.labels | each.annotations).items()}
        return found

    def differences(self, clusters):
        """Makes a branch, edits it, and lets the base move on. `clusters` has each one's options."""
        self.save()
        self.repo.commit()
        before = {name: self.rendered(**which) for name, which in clusters.items()}
        self.repo.bundle("a/theirs", "web", {"theirs": "1"})
        self.repo.commit()
        self.repo.git("switch", "--create", "topic", "HEAD^")
        for _ in range(3):
            self.edit()
        self.save()
        if self.chance.random() < 0.5:
            self.repo.commit()
        after = {name: self.rendered(**which) for name, which in clusters.items()}
        return {
            name: {(*key, old.get(key), after[name].get(key)) for key, _ in old.items() ^ after[name].items()}
            for name, old in before.items()
        }


def seeds(count):
    return pytest.mark.parametrize("seed", range(SEEDS or count))


@seeds(15)
def test_on_each_given_cluster(repo, seed):
    estate = Estate(repo, seed, repos=["one", "two"], clusters=["c1", "c2", "c3"])
    expected = estate.differences({name: {"cluster_name": name} for name in estate.clusters})
    comparison = fleetns.compare(base="master", config=["config"])
    found = {n: c for n, c in by_cluster(comparison).items() if n not in comparison.implied_clusters}
    assert not comparison.errors
    for name, changes in expected.items():
        display = estate.clusters[name]["metadata"]["labels"].get(DISPLAY_NAME)
        assert found.pop(name if name in found else display) == changes
    assert not found


@seeds(4)
def test_implied_clusters_show_every_change_that_any_cluster_could_get_and_no_other(repo, seed):
    estate = Estate(repo, seed, repos=["one"], clusters=[])
    every = itertools.product(*([None, "other", *values] for values in LABELS.values()))
    clusters = {
        row: {"cluster_labels": {k: v for k, v in zip(LABELS, row, strict=True) if v}} for row in every
    }
    expected = set().union(*estate.differences(clusters).values())
    comparison = fleetns.compare(base="master", config=["config"])
    assert set().union(*by_cluster(comparison).values()) == expected

"""Feeds mutated input to our readers: `python -m tests.support.fuzz_readers READER SECONDS [SEED]`.

Case N of a reader is always the same input, so a failure is reproduced by its number.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from fleetns._bundle.clusters import TargetCluster, every_cluster
from fleetns._bundle.lookups import expand, has_lookup
from fleetns._bundle.policy import admit
from fleetns._config.syntax import label_fault, name_fault, namespace_fault
from fleetns._model.problems import FleetnsError
from fleetns._sources.configuration import load_configuration
from tests.support.trees import MemoryTree, read

CLUSTER = TargetCluster(
    name="east",
    labels={"env": "prod", "a.io/b": "c"},
    annotations={"note": "${ .ClusterName }"},
    values={"size": 3, "on": True, "deep": {"er": "x"}, "list": [1]},
)
FLEET_YAML = b"""\
name: web
defaultNamespace: &ns web
serviceAccount: deployer
paused: no
labels: {bundle: *ns}
namespaceLabels: &labels
  pod-security.kubernetes.io/enforce: baseline
  env: ${ .ClusterLabels.env }
namespaceAnnotations:
  note: |
    two
    lines
helm: {valuesFiles: [values.yaml], values: {a: [1, 2.5]}}
targetCustomizationMode: AllMatches
overrideTargets:
  - clusterName: east
targets:
  - clusterGroup: default
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels: {env: prod}
      matchExpressions:
        - {key: env, operator: In, values: [prod]}
    namespaceLabels:
      <<: *labels
      tier: 1
"""
SETTINGS = b"""\
apiVersion: fleetns.io/v1alpha1
kind: Settings
spec:
  createNamespaces: true
  podSecurity:
    floor: baseline
    floorVersion: v1.30
    exemptNamespaces: ["cattle-*"]
    admissionConfiguration: admission.txt
  pins:
    - namespaces: [default]
      labels: {team: ops}
"""
OBJECTS = b"""\
apiVersion: v1
kind: List
items:
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: GitRepo
    metadata: {name: apps, namespace: fleet-default}
    spec:
      repo: https://git.test/apps
      paths: ["apps/*"]
      pollingInterval: 1m30s
      caBundle: cGVt
      forceSyncGeneration: 2
      targets:
        - clusterSelector: {matchExpressions: [{key: env, operator: Exists}]}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Policy
metadata: {name: tenants}
requireServiceAccount: true
gitRepo:
  defaultServiceAccount: deployer
  allowedRepoPatterns: ["https://git.test/.*"]
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: east
  labels: {env: prod}
spec:
  templateValues: {size: 3}
---
apiVersion: v1
kind: Secret
metadata: {name: git}
data: {username: Z2l0}
stringData: {password: 1234}
"""
ADMISSION = b"""\
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - {name: EventRateLimit, path: rate.txt}
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline, enforce-version: latest}
      exemptions:
        namespaces: [kube-system]
"""
LOOKUPS = (
    b"a-${ .ClusterName }-${.ClusterLabels.env}",
    b'${ index .ClusterLabels "a.io/b" } ${ .ClusterAnnotations.note }',
    b'${ index .ClusterValues "deep" "er" }${ .ClusterValues.size }${ .ClusterValues.on }',
)
VALUES = [
    *rb'~ [] {} [[]] [~] {a:} {~:a} "" - yes 1.30 010 0x_ 1e999 .nan *ns &ns *labels << ! !!int !%ff'.split(),
    *rb'"\0" "\ud800" "\e[2J" ../.. "[" "(" "\n" ${ } .ClusterValues.list index'.split(),
    *(b"!!binary /w==", b"!!null x", b"{<<: 1}", b"{? [a] : b}", b"9" * 5000, "\u0130\u2028".encode()),
]
NOISE = [b"\n", b"\t", b"  ", b": ", b"- ", b"\n---\n", b"\xff", b"\0", b'"', b"'", b"#", b".", b"/", *VALUES]


def mutate(chance, content):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        lines = content.split(b"\n")
        index = chance.randrange(len(lines))
        line = lines[index]
        at = chance.randrange(len(line) + 1)
        words = line.replace(b",", b" ").replace(b"}", b" ").replace(b"]", b" ").split() or [b"?"]
        lines[index] = chance.choice(
            [
                line[:at] + chance.choice(NOISE) + line[at:],
                line[:at] + line[at + chance.randint(1, 8) :],
                line.partition(b":")[0] + b": " + chance.choice(VALUES),
                line.replace(chance.choice(words).strip(b"[{:") or b"?", chance.choice(VALUES), 1),
                line[:at] + line[at:].swapcase(),
                line + b"\n" + chance.choice(lines),
                line[2:],
                b"",
            ]
        )
        content = b"\n".join(lines)
    return content


def check_problems(problems):
    for problem in problems:
        assert problem.file
        assert str(problem).encode()
        assert problem.message.isprintable()
        assert len(problem.message) < 1000


def fleet_yaml(chance):
    tree = MemoryTree({"web/fleet.yaml": mutate(chance, FLEET_YAML), "web/a.yaml": "", "ok/fleet.yaml": ""})
    reading = read(tree, cluster=CLUSTER)
    check_problems(reading.errors + reading.warnings)
    assert "repo-ok" in [bundle.name for bundle in reading.bundles]
    assert bool(reading.errors) == bool(reading.broken)
    for bundle in reading.bundles:
        assert not name_fault(bundle.name, "bundle")
        assert not namespace_fault(bundle.namespace)
        assert not name_fault(bundle.service_account or "none", "account")
        assert not any(label_fault(key, value) for key, value in bundle.labels.items())
        for texts in (bundle.labels, bundle.annotations):
            assert all(type(key) is type(value) is str for key, value in texts.items())
    return not reading.errors


def configuration(chance):
    files = {"settings.yaml": SETTINGS, "objects.yaml": OBJECTS, "admission.txt": ADMISSION}
    victim = chance.choice([*files, "objects.yaml"])
    with tempfile.TemporaryDirectory() as directory:
        for name, content in files.items():
            Path(directory, name).write_bytes(mutate(chance, content) if name == victim else content)
        try:
            loaded = load_configuration([Path(directory)])
        except FleetnsError as error:
            check_problems(error.problems)
            return False
    check_problems(loaded.warnings)
    every_cluster(loaded)
    assert all(isinstance(value, bytes) for secret in loaded.secrets for value in secret.values.values())
    try:
        for repo in loaded.repos:
            read({"apps/a/fleet.yaml": ""}, paths=admit(repo, loaded).repo.spec.paths)
    except FleetnsError:
        return False
    return True


def lookups(chance):
    text = mutate(chance, chance.choice(LOOKUPS)).decode(errors="replace")
    try:
        expanded = expand(text, CLUSTER)
    except FleetnsError:
        assert has_lookup(text)
        return False
    assert has_lookup(text) or expanded == text
    return True


READERS = {reader.__name__: reader for reader in (fleet_yaml, configuration, lookups)}


def run_case(reader, number):
    """Whether the input was accepted. Raises if the reader crashed or broke a promise."""
    try:
        return READERS[reader](random.Random(number))
    except Exception as error:
        error.add_note(f"case {number} of {reader}")
        raise


def main(reader, seconds, seed="0"):
    verdicts = Counter()
    deadline = time.monotonic() + float(seconds)
    while time.monotonic() < deadline:
        verdicts[run_case(reader, int(seed) + verdicts.total())] += 1
    print(f"{reader}: {verdicts[True]} accepted, {verdicts[False]} refused")


if __name__ == "__main__":
    main(*sys.argv[1:])

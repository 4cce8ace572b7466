"""Fleet files and Fleet objects that are large or many."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from benchmarks.bounds.usage import MEMORY_LIMIT, Usage, of_command
from benchmarks.estate import CHANGING, Estate
from benchmarks.table import Amount, Memory
from benchmarks.wire import NAMESPACES, PATIENCE
from tests.support.cluster import eventually
from tests.support.fleet import fleet_crds
from tests.support.fleet.crds import small_crd
from tests.support.proxy import serve_proxy
from tests.support.scene import COMMAND, FLEET_API, Sidecar, fleet_object
from tests.support.upstream import Upstream, secret

_EVERYWHERE = [{"clusterSelector": {}}]
_DENSE_VALUES = f"helm: {{values: {{list: [{'0,' * 520_000}]}}}}\n"
_REFUSAL_SECONDS = 2


def unrelated_secrets():
    """With Bundles whose resources are large, and mention a Namespace."""
    with Estate(10) as estate:
        change, upstream = estate.commit(), _workspace(estate)
        workspace = upstream.agent_namespace
        secrets = (secret(workspace, f"s{n}", {"password": "x" * 150_000}) for n in range(400))
        _create_all(upstream, f"/api/v1/namespaces/{workspace}/secrets", secrets)
        manifests = f"apiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\ndata: {'x' * 500_000}\n"
        spec = {"targets": _EVERYWHERE, "resources": [{"name": "all.yaml", "content": manifests}]}
        bundles = (fleet_object("Bundle", f"b{n}", workspace, spec=spec) for n in range(50))
        _create_all(upstream, f"/apis/{FLEET_API}/namespaces/{workspace}/bundles", bundles)
        with _sidecar(estate, *upstream.flags()) as usage:
            _await_labels(estate, change)
    work = "`--from-fleet` beside 400 unrelated Secrets of 150 kB and 50 Bundles of 500 kB"
    yield Memory(work, usage.mebibytes, MEMORY_LIMIT)


def rotated_secret():
    with Estate(20, repos=20) as estate:
        change, upstream = estate.commit(), _workspace(estate, with_secrets=True)
        requests, own = estate.git.requests, estate.repos[0].name
        _rotate(upstream, "unrelated", "old")
        with _sidecar(estate, *upstream.flags()):
            _await_labels(estate, change)
            asked = {}
            for name in ("unrelated", own):
                requests.clear()
                _rotate(upstream, name, "new")
                time.sleep(2)
                eventually(lambda name=name: name != own or requests)
                asked[name] = {request.path.split("/")[1] for request in requests}
    assert own in asked[own]
    yield Amount("Fetched, of 20, when an unrelated Secret is rotated", len(asked["unrelated"]), "repos", 0)
    yield Amount("Fetched, of 20, when one repo's Secret is rotated", len(asked[own]), "repos", 1)


def large_bundle_deployments():
    with Estate(1000) as estate, serve_proxy(estate.ours.plane) as proxy:
        change, upstream = estate.commit(), _management(estate)
        deployments = upstream.register(estate.ours.cluster, proxy)

        def deployment(bundle):
            values = {"env": [{"name": f"KEY_{n:03}", "value": "x" * 40} for n in range(150)]}
            options = {
                "defaultNamespace": bundle.namespace,
                "namespaceLabels": change.keys(bundle)["labels"],
                "helm": {"values": values},
            }
            spec = {"deploymentID": "s-1:a", "options": options, "stagedOptions": options}
            return fleet_object("BundleDeployment", bundle.directory, deployments, spec=spec)

        path = f"/apis/{FLEET_API}/namespaces/{deployments}/bundledeployments"
        _create_all(upstream, path, map(deployment, estate.bundles))
        with _sidecar(estate, "--from-agent") as usage:
            _await_labels(estate, change)
            for _ in range(2):
                eventually(lambda: proxy.watches, PATIENCE)
                proxy.exchanges.clear()
                proxy.end_watches(cleanly=False)
                eventually(lambda: any(each.is_watch for each in proxy.exchanges), PATIENCE)
                assert not proxy.exchanges[0].is_watch, "it did not list again"
    yield Memory(
        "`--from-agent` listing 1,000 BundleDeployments of 21 kB, three times", usage.mebibytes, MEMORY_LIMIT
    )


def dense_values():
    with Estate(4) as estate:
        change, (repo,) = estate.commit(), estate.repos
        for bundle in estate.bundles:
            path = f"{bundle.directory}/fleet.yaml"
            repo.write(path, (repo.path / path).read_text() + _DENSE_VALUES)
        repo.commit()
        with _sidecar(estate, *estate.config_flags()) as usage:
            _await_labels(estate, change)
    yield Memory("Four fleet files of 1 MiB, each a dense list of Helm values", usage.mebibytes, MEMORY_LIMIT)


def repos_past_limits():
    with Estate(0, repos=3) as estate:
        nested, wide, dense = estate.repos
        _commit_directories(nested, width=10, depth=6)
        _commit_directories(wide, width=500, depth=2)
        for number in range(20):
            dense.write(f"b{number}/fleet.yaml", f"# {number}\n{_DENSE_VALUES}")
        dense.commit()
        for repo, what, limit in (
            (nested, "a million directories, six deep", "200,000 directories"),
            (wide, "250,000 directories, two deep", "200,000 directories"),
            (dense, "10.4 million values", "10,000,000 values"),
        ):
            code, message, usage = of_command("render", estate.git.url_of(repo))
            assert code == 2 and limit in message, message
            yield Amount(f"`render` refuses a repo of {what}", usage.cpu_seconds, "CPU s", _REFUSAL_SECONDS)
            yield Memory(f"`render` refuses a repo of {what}", usage.mebibytes, MEMORY_LIMIT)


CASES = (unrelated_secrets, rotated_secret, large_bundle_deployments, dense_values, repos_past_limits)


def _management(estate):
    """The cluster is its own management cluster."""
    upstream = Upstream(estate.ours.plane)
    upstream.apply(*fleet_crds().values(), small_crd("Bundle", "bundles"))
    return upstream


def _workspace(estate, *, with_secrets=False):
    upstream = _management(estate)
    upstream.put("Cluster", "here", spec={})
    for repo in estate.repos:
        spec = {"repo": estate.git.url_of(repo), "targets": _EVERYWHERE, "disablePolling": True}
        if with_secrets:
            _rotate(upstream, repo.name, "old")
            spec["clientSecretName"] = repo.name
        upstream.put("GitRepo", repo.name, spec=spec)
    return upstream


def _rotate(upstream, name, password):
    values = {"username": "bot", "password": password}
    upstream.apply(secret(upstream.agent_namespace, name, values, type="kubernetes.io/basic-auth"))


def _create_all(cluster, collection, objects):
    def create(each):
        return cluster.plane.request("POST", collection, each).status

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(create, objects)) == {201}


def _commit_directories(repo, width, depth):
    tree = repo.git("mktree", stdin=b"")
    for _ in range(depth):
        tree = repo.git("mktree", stdin="".join(f"040000 tree {tree}\td{n}\n" for n in range(width)).encode())
    repo.git("update-ref", "refs/heads/master", repo.git("commit-tree", "-m", "directories", tree))


@contextmanager
def _sidecar(estate, *flags):
    """Gives what it has used since its start."""
    with ExitStack() as stack:
        usages = []

        def start(arguments, *, stdout, stderr, env):
            with stdout.open("a") as out, stderr.open("a") as err:
                process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=out, stderr=err, env=env)
            stack.enter_context(process)
            stack.callback(process.terminate)
            usages.append(stack.enter_context(Usage(process.pid)))
            return process

        sidecar = Sidecar([*flags, *estate.cluster_flags()], estate.directory / "sidecar.log", start)
        yield usages[0]
        assert "Traceback" not in sidecar.log, sidecar.log[-4000:]


def _await_labels(estate, change):
    def labelled():
        time.sleep(0.5)
        found = estate.ours.cluster.get(f"{NAMESPACES}?labelSelector={CHANGING}={change.value}")["items"]
        return len(found) == len(change.bundles)

    eventually(labelled, PATIENCE)

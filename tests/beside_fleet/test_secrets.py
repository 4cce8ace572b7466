"""With --from-fleet, only the Secrets that are named are downloaded, and each wakes only its own repos."""

from contextlib import ExitStack

from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.upstream import secret


def test_a_secret_is_downloaded_when_named_and_fetches_only_its_repo(scene, cluster, upstream, proxy):
    def rotate(name, password):
        values = {"username": "bot", "password": password}
        upstream.apply(secret(upstream.agent_namespace, name, values, type="kubernetes.io/basic-auth"))

    def downloaded():
        asked = (each for each in proxy.exchanges if "/secrets" in each.path)
        whole = (each for each in asked if "PartialObjectMetadata" not in each.headers["accept"])
        return [each.query.get("fieldSelector", "all").removeprefix("metadata.name=") for each in whole]

    for name in ("first", "second", "unrelated"):
        rotate(name, "right")
    upstream.put("Cluster", "here", spec={})
    *flags, kubeconfig = upstream.flags()
    scene.sidecar(*flags, proxy.kubeconfig(kubeconfig, scene.directory / "upstream"))
    assert downloaded() == []

    with ExitStack() as stack:
        hosts = {}
        for name in ("first", "second"):
            ns, repo = cluster.namespace(), scene.new_repo()
            repo.bundle("app", ns, {"from": name})
            repo.commit()
            hosts[name] = stack.enter_context(serve_http(repo, auth=("bot", "right")))
            spec = {"repo": hosts[name].url, "clientSecretName": name, "disablePolling": True}
            upstream.put("GitRepo", repo.name, spec={**spec, "targets": [{"clusterSelector": {}}]})
            eventually(lambda ns=ns: cluster.labels(ns))
        assert downloaded() == ["first", "second"]

        for host in hosts.values():
            host.requests.clear()
        rotate("unrelated", "new")
        rotate("second", "wrong")
        eventually(lambda: len(hosts["second"].requests) > 2)  # By its second try, all is taken in.
        assert (hosts["first"].requests, downloaded()) == ([], ["first", "second", "second"])

"""Puts what version 0.1.0 stored into a real cluster, with the git repos and BundleDeployments behind it."""

import json
import time
from pathlib import Path

import yaml

import fleetns
from tests.support.repos import Repo
from tests.support.scene import Scene, fleet_object
from tests.support.upstream import Upstream, agent_secret

STORED = Path(__file__).with_name("0.1.0") / "stored"
HOME = "cattle-fleet-system"
REGISTRATION = "cluster-one"
PLATFORM = "platform-services-for-every-cluster-in-the-northern-data-centre"
BILLING = "billing-and-invoicing-for-every-customer-of-the-northern-data-centre"
STATUS = f"/apis/fleetns.io/v1alpha1/namespaces/{HOME}"


def documents(name):
    return list(yaml.load_all((STORED / name).read_text(), yaml.CSafeLoader))


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


class Installation(Scene):
    """`sync` manages the repo shop, `run` the repo PLATFORM, and `sync --from-agent` two more bundles."""

    def __init__(self, plane, directory):
        cluster = Upstream(plane)
        cluster.agent_namespace = HOME
        super().__init__(cluster, directory)
        self.repos = {}
        for name, bundles in documents("repos.yaml")[0].items():
            self.repos[name] = Repo(directory / name)
            for path, fleet_file in bundles.items():
                self.repos[name].write(f"{path}/fleet.yaml", yaml.safe_dump(fleet_file))
            self.repos[name].commit()
        self.shop = self.repos["shop"]
        self.register(REGISTRATION)
        cluster.deploy(REGISTRATION, BILLING, "billing", {"team": "billing"})

    def register(self, deployments):
        """Leads the agent to a namespace that has the BundleDeployment `mail`."""
        cluster = self.cluster
        cluster.apply(namespace(deployments), agent_secret(cluster, deployments, cluster.plane.kubeconfig))
        cluster.deploy(deployments, "mail", "mail", {"team": "mail"})

    def configuration(self, *repos):
        git_repos = [fleet_object("GitRepo", name, spec={"repo": self.repos[name].url}) for name in repos]
        return self.configure(*documents("settings.yaml"), *git_repos)

    def sync_shop(self, **options):
        self.shop.commit()
        self.configuration("shop")
        return fleetns.sync(config=[self.config], **self.options(), **options)

    def load(self, same_uids=True):
        """Uids, times, commits and paths become those of this cluster and these repos."""
        replacements = {"file:///repos": self.directory.as_uri()}
        for stored in documents("namespaces.yaml"):
            uid = self.create_namespace(stored["metadata"])
            if same_uids:
                replacements[stored["metadata"]["uid"]] = uid
        for stored in documents("status.yaml"):
            if stored["kind"] == "NamespaceRepo" and (repo := self.repos.get(stored["metadata"]["name"])):
                replacements[stored["status"]["revision"]] = repo.git("rev-parse", "HEAD")
        for stored in documents("ledger.yaml"):
            for record in map(json.loads, stored["data"]["records"].splitlines()):
                for times in record.get("dropped", {}).values():
                    replacements |= {f":{at}": f":{int(time.time())}" for at in times.values()}

        text = json.dumps([*documents("ledger.yaml"), *documents("status.yaml")])
        for old, new in replacements.items():
            text = text.replace(old, new)
        for stored in json.loads(text):
            self.cluster.apply({field: value for field, value in stored.items() if field != "status"})
            if "status" in stored:
                path = f"{STATUS}/{stored['kind'].lower()}s/{stored['metadata']['name']}/status"
                self.cluster.patch(path, {"status": stored["status"]})

    def create_namespace(self, metadata):
        path = f"/api/v1/namespaces/{metadata['name']}"
        self.cluster.apply(namespace(metadata["name"]))
        keys = {field: metadata.get(field, {}) for field in ("labels", "annotations")}
        self.cluster.patch(path, {"metadata": keys})
        # Whoever changes a key comes to hold it, so the managers are set in a write of their own.
        self.cluster.patch(path, {"metadata": {"managedFields": metadata["managedFields"]}})
        created = self.cluster.get(path)["metadata"]
        assert created["managedFields"] == metadata["managedFields"]
        return created["uid"]

    def unload(self):
        self.close()
        for collection in (
            f"/api/v1/namespaces/{HOME}/configmaps",
            f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases",
            f"{STATUS}/namespacebundles",
            f"{STATUS}/namespacerepos",
            "/api/v1/namespaces/web/pods",
        ):
            self.cluster.delete(collection)
        for stored in documents("namespaces.yaml"):
            self.cluster.remove_namespace(stored["metadata"]["name"])

"""Runs the fleetns container of an admitted pod as a process, with its arguments, files and account."""

from base64 import b64decode

from tests.support.pods import create_pod


class Container:
    """Paths lead into its own directory. The shield listens on `address`, and the rest on a free port."""

    def __init__(self, scene, pod, address="127.0.0.1"):
        cluster = self._cluster = scene.cluster
        answer = create_pod(cluster, pod)
        assert answer.status == 201, answer.body
        self.pod = answer.body
        self._root = scene.directory / self.pod["metadata"]["name"]
        (self.spec,) = (each for each in self.pod["spec"]["containers"] if each["name"] == "fleetns")
        self.mount()
        args = [
            arg.replace("=/", f"={self._root}/")
            .replace("--listen=:8090", "--listen=127.0.0.1:0")
            .replace("--shield-listen=:", f"--shield-listen={address}:")
            for arg in self.spec["args"][1:]
        ]
        token = cluster.plane.kubeconfig_for(cluster.agent_namespace, self.pod["spec"]["serviceAccountName"])
        self.sidecar = scene.sidecar(*args, kubeconfig=token)

    def mount(self):
        """Writes what its ConfigMaps and Secrets hold now."""
        volumes = {volume["name"]: volume for volume in self.pod["spec"]["volumes"]}
        for mount in self.spec["volumeMounts"]:
            directory = self._root / mount["mountPath"].lstrip("/")
            directory.mkdir(parents=True, exist_ok=True)
            for name, content in self._files(volumes[mount["name"]]).items():
                (directory / ".new").write_bytes(content)
                (directory / ".new").rename(directory / name)

    def _files(self, volume):
        home = f"/api/v1/namespaces/{self._cluster.agent_namespace}"
        if "configMap" in volume:
            data = self._cluster.get(f"{home}/configmaps/{volume['configMap']['name']}")["data"]
            return {name: text.encode() for name, text in data.items()}
        if "secret" in volume:
            data = self._cluster.get(f"{home}/secrets/{volume['secret']['secretName']}")["data"]
            return {name: b64decode(text) for name, text in data.items()}
        return {}

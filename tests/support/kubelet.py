"""Runs the fleetns container of an admitted pod as a process, with its arguments, files and account."""

import re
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
            re.sub("^--listen=.*", "--listen=127.0.0.1:0", listening_on(address, arg)).replace(
                "=/", f"={self._root}/"
            )
            for arg in self.spec["args"][1:]
        ]
        token = cluster.plane.kubeconfig_for(cluster.agent_namespace, self.pod["spec"]["serviceAccountName"])
        self.sidecar = scene.sidecar(*args, kubeconfig=token)

    def mount(self):
        mount_volumes(self._cluster, self.pod, self.spec, self._root)


def listening_on(address, argument):
    """A pod has a network of its own. Here, whatever host its chart names would be the machine's."""
    return re.sub("^(--(?:shield-)?listen=).*:", rf"\g<1>{address}:", argument)


def mount_volumes(cluster, pod, container, root):
    """Writes under `root` what the container's ConfigMaps and Secrets hold now. A deleted one stays."""
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        directory = root / mount["mountPath"].lstrip("/")
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in _files(cluster, volumes[mount["name"]]).items():
            if not (directory / name).exists() or (directory / name).read_bytes() != content:
                (directory / ".new").write_bytes(content)
                (directory / ".new").rename(directory / name)


def _files(cluster, volume):
    if "configMap" in volume:
        path, decode = f"configmaps/{volume['configMap']['name']}", str.encode
    elif "secret" in volume:
        path, decode = f"secrets/{volume['secret']['secretName']}", b64decode
    else:
        return {}
    stored = cluster.get(f"/api/v1/namespaces/{cluster.agent_namespace}/{path}") or {"data": {}}
    return {name: decode(text) for name, text in stored["data"].items()}

"""What a pod's spec says about how fleetns, its approver or the Fleet agent runs."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from fleetns._kube.client import Json

SHARED_MEMORY = "/dev/shm"


@dataclass(frozen=True, slots=True)
class Container:
    spec: Json
    pod: Json

    @classmethod
    def named(cls, name: str, pod: Json) -> "Container | None":
        return next((cls(spec, pod) for spec in pod["containers"] if spec["name"] == name), None)

    @property
    def account(self) -> str:
        return str(self.pod.get("serviceAccountName") or "default")

    @property
    def tag(self) -> str:
        """Empty for an image that is named by digest alone."""
        image: str = self.spec.get("image", "")
        return image.partition("@")[0].rpartition("/")[2].partition(":")[2]

    def has(self, flag: str) -> bool:
        return flag in self._words or self.value(flag) is not None

    def value(self, flag: str) -> str | None:
        """The last one given, as `--flag=value` or `--flag value`."""
        values = [
            following if word == flag else word.partition("=")[2]
            for word, following in pairwise([*self._words, ""])
            if word.partition("=")[0] == flag
        ]
        return values[-1] if values else None

    def variable(self, name: str) -> str | None:
        return next((entry.get("value") for entry in self.spec.get("env", ()) if entry["name"] == name), None)

    def secret_at(self, directory: str) -> str | None:
        """The name of the Secret that is mounted there."""
        secrets = {v["name"]: v.get("secret", {}).get("secretName") for v in self.pod.get("volumes", ())}
        mounts = self.spec.get("volumeMounts", ())
        return next((secrets[m["name"]] for m in mounts if m["mountPath"] == directory), None)

    def is_in_memory(self, directory: str) -> bool:
        media = {v["name"]: v.get("emptyDir", {}).get("medium") for v in self.pod.get("volumes", ())}
        mounts = {PurePosixPath(SHARED_MEMORY): "Memory"} | {
            PurePosixPath(mount["mountPath"]): media.get(mount["name"])
            for mount in self.spec.get("volumeMounts", ())
        }
        path = PurePosixPath(directory)
        return next((mounts[each] for each in (path, *path.parents) if each in mounts), None) == "Memory"

    @property
    def _words(self) -> list[str]:
        return [*self.spec.get("command", ()), *self.spec.get("args", ())]

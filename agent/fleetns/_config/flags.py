"""The input that `render`, `diff`, `sync` and `run` share: the command's flags, or the library's options."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fleetns._config.syntax import name_fault, namespace_fault
from fleetns._model.problems import usage

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

StrPath = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]
WAITING = "Waiting for --prune-delay"
"""What `Progress` is told then, with the seconds."""
WAITING_FOR_REPOS = "Waiting for repos that are slow to answer:"
"""It is told this once, followed by their names."""

FLEET_NAMESPACE = "cattle-fleet-system"
_LONGEST_DELAY = 86_400


@dataclass(frozen=True, kw_only=True)
class Flags:
    """With their defaults, and known to make sense together."""

    source: StrPath | None = None
    agent_namespace: str = FLEET_NAMESPACE
    kubeconfig: StrPath | None = None
    context: str | None = None
    api_client: "ApiClient | None" = None
    name: str | None = None
    branch: str | None = None
    revision: str | None = None
    paths: Sequence[str] = ()
    service_account: str | None = None
    config: Sequence[StrPath] = ()
    cluster_name: str | None = None
    cluster_labels: Mapping[str, str] = field(default_factory=dict)
    cluster_groups: Sequence[str] = ()
    create_namespaces: bool = False
    allow_empty: bool = False
    never_as_self: bool = False
    prune_leftovers: bool = False
    prune_delay: float = 60
    from_fleet: str | None = None
    upstream_kubeconfig: StrPath | None = None
    from_agent: bool = False
    progress: Progress | None = None
    with_contents: bool = False
    """Not the user's to give: whether readings are to carry their bundles' files."""

    def __post_init__(self) -> None:
        for option in ("paths", "config", "cluster_groups"):
            if isinstance(getattr(self, option), str | os.PathLike):
                raise usage(f"{option} takes a list", "Put the value in brackets.")
        check_name("--name", self.name)
        check_name("--service-account", self.service_account)
        check_name("--agent-namespace", self.agent_namespace, dots=False)
        check_name("--from-fleet", self.from_fleet, dots=False)
        if type(self.prune_delay) not in (int, float) or not 0 <= self.prune_delay <= _LONGEST_DELAY:
            message = f"--prune-delay {self.prune_delay!r} is not a number of seconds, up to a day"
            raise usage(message, "Give one such as 60.")
        if self.source == "":
            raise usage("SOURCE is empty", "Give a directory or a git URL.")
        if self.upstream_kubeconfig and not self.from_fleet:
            raise usage("--upstream-kubeconfig goes with --from-fleet", "Add --from-fleet NAMESPACE.")
        about_git = (self.source, self.name, self.branch, self.revision, self.paths, self.service_account)
        if self.from_agent and (self.from_fleet or any(about_git)):
            raise usage(
                "--from-agent takes its bundles from Fleet, already rendered",
                "Drop SOURCE, --from-fleet, --name, --branch, --revision, --path and --service-account.",
            )

    @property
    def has_input(self) -> bool:
        return bool(self.source or self.config or self.from_fleet or self.from_agent)

    @property
    def git_only(self) -> str:
        """Those given that leave out HelmOps and plain Bundles, in words."""
        return " with ".join(flag for flag, on in (("SOURCE", self.source), ("--path", self.paths)) if on)

    def require_input(self) -> None:
        if not self.has_input:
            raise usage(
                "nothing says what the namespaces should have",
                "Give a SOURCE (a directory or a git URL), --config, --from-fleet or --from-agent.",
            )

    def report(self, doing: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(doing, done, total)


def check_name(what: str, text: object, *, dots: bool = True) -> None:
    if text is None:
        return
    if not isinstance(text, str) or (name_fault(text, "object") if dots else namespace_fault(text)):
        raise usage(f"{what} {text!r} is not a Kubernetes name", "Use lower-case letters, digits and dashes.")

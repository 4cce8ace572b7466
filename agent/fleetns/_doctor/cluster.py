"""The cluster under examination. Each fact is read when a check first asks, so a refusal stops only those."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property

from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._doctor.access import Reviewer, Subject
from fleetns._doctor.pods import Container
from fleetns._doctor.remarks import CannotCheckError
from fleetns._doctor.settings import CONFIG_MAP, installed_configuration
from fleetns._kube.client import ApiError, Json
from fleetns._kube.connections import Connections
from fleetns._ledger.store import LedgerView
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import DoctorReason
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity import rancher
from fleetns._reconcile.cluster import NAMESPACES, ClusterState

FLEET_AGENT = "fleet-agent"
ADMISSION = "/apis/admissionregistration.k8s.io"
# With no field manager, the shield would undo a probe before the rest of admission saw it.
DRY_RUN = {"dryRun": "All", "fieldManager": "fleetns-doctor"}


class ExaminedCluster:
    def __init__(
        self,
        flags: Flags,
        files: Configuration,
        connections: Connections,
        read: Callable[[Flags], DesiredState],
        pool: Executor,
        *,
        identity: str | None,
        installed: bool,
    ) -> None:
        self.flags = flags
        self.read = read
        self.kube = connections.kube
        self.agent_namespace = flags.agent_namespace
        self.installed = installed
        self.reviewer = Reviewer(self.kube, pool)
        self.state = ClusterState(self.kube, flags.agent_namespace, parse=LiveNamespace.digested)
        self.files = files
        self._identity = identity
        self._served: dict[str, set[str]] = {}

    def serves(self, group_version: str, resource: str) -> bool:
        if group_version not in self._served:
            listed = self.kube.get(f"/apis/{group_version}") or {"resources": []}
            self._served[group_version] = {each["name"] for each in listed["resources"]}
        return resource in self._served[group_version]

    def workload(self, name: str, plural: str = "deployments") -> Json | None:
        return self.kube.get(f"/apis/apps/v1/namespaces/{self.agent_namespace}/{plural}/{name}")

    @cached_property
    def namespaces(self) -> Mapping[str, LiveNamespace]:
        self.state.namespaces.load()
        return self.state.namespaces.snapshot()

    @cached_property
    def home(self) -> str:
        """Where the ledger and the status objects go."""
        try:
            self.state.namespaces.refresh(self.agent_namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            return self.agent_namespace
        return self.state.home

    @cached_property
    def accounts(self) -> Accounts:
        self.state.service_accounts.load()
        return replace(self.state.accounts(), never_as_self=self.run.never_as_self)

    @cached_property
    def ledger(self) -> LedgerView:
        self.state.ledger.mirror.load()
        self.state.ledger.load_fallback()
        return self.state.ledger.view()

    @cached_property
    def configuration(self) -> Configuration:
        """That of --config if it has Settings, else the chart's."""
        if self.files.has_settings:
            return self.files
        stored = self.kube.get(f"{NAMESPACES}/{self.agent_namespace}/configmaps/{CONFIG_MAP}")
        return installed_configuration(stored.get("data", {})) if stored else self.files

    @cached_property
    def is_under_rancher(self) -> bool:
        """Whoever may not look for Rancher's webhook goes by its API group, which anybody may see."""
        try:
            return bool(
                self.kube.get(
                    f"{ADMISSION}/v1/validatingwebhookconfigurations/{rancher.WEBHOOK_CONFIGURATION}"
                )
            )
        except ApiError as error:
            if error.status != 403:
                raise
            return bool(self.kube.get(f"/apis/{rancher.GROUP}"))

    @cached_property
    def fleet_agent(self) -> Container | None:
        workload = self.workload(FLEET_AGENT) or self.workload(FLEET_AGENT, "statefulsets")
        if workload is None:
            return None
        pod = workload["spec"]["template"]["spec"]
        return Container.named(FLEET_AGENT, pod) or Container(pod["containers"][0], pod)

    @cached_property
    def deployed(self) -> Sequence[Reading]:
        """The bundles that the Fleet agent has, whether or not fleetns was given them."""
        try:
            return self.read(Flags(from_agent=True, agent_namespace=self.agent_namespace)).readings
        except FleetnsError as error:
            cause = error.problems[0]
            message = f"Fleet's own bundles cannot be read: {cause.message}"
            raise CannotCheckError(
                Problem(message=message, remedy=cause.remedy, reason=DoctorReason.FLEET_UNREAD)
            ) from error

    @cached_property
    def container(self) -> Container | None:
        """Ours: standalone, patched into the Fleet agent, or injected into its pods."""
        if workload := self.workload("fleetns"):
            return Container.named("fleetns", workload["spec"]["template"]["spec"])
        if self.fleet_agent is None:
            return None
        if patched := Container.named("fleetns", self.fleet_agent.pod):
            return patched
        pages = self.kube.pages(
            f"{NAMESPACES}/{self.agent_namespace}/pods", {"labelSelector": "app=fleet-agent"}
        )
        pods = (pod["spec"] for page in pages for pod in page["items"])
        return next(filter(None, (Container.named("fleetns", pod) for pod in pods)), None)

    @cached_property
    def visible_container(self) -> Container | None:
        """None also if it may not be read, for the checks that can do without it."""
        try:
            return self.container
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    @cached_property
    def run(self) -> Flags:
        """The flags that decide which rights `run` needs."""
        if not self.installed:
            return self.flags
        container = self._required_container()
        return Flags(
            create_namespaces=container.has("--create-namespaces"),
            never_as_self=container.has("--never-as-self"),
            from_agent=container.has("--from-agent"),
            from_fleet=container.value("--from-fleet"),
            upstream_kubeconfig=container.value("--upstream-kubeconfig"),
        )

    @property
    def creates_namespaces(self) -> bool:
        return self.run.create_namespaces or self.configuration.create_namespaces

    @cached_property
    def identity(self) -> str | None:
        container = self.container if self.installed else None
        return self._identity or (container.value("--identity") if container else None)

    @cached_property
    def account(self) -> Subject:
        """Whose credentials `run` starts with."""
        if self.installed:
            return Subject.account(self.agent_namespace, self._required_container().account)
        if self.identity and self.visible_container:
            return Subject.account(self.agent_namespace, self.visible_container.account)
        return Subject(self.caller, is_caller=True)

    @property
    def agent(self) -> Subject:
        """Who `run` acts as."""
        return Subject(self.identity) if self.identity else self.account

    def _required_container(self) -> Container:
        if self.container is None:
            raise CannotCheckError(
                Problem(message="fleetns is not installed", reason=DoctorReason.NOT_INSTALLED)
            )
        return self.container

    @cached_property
    def caller(self) -> str:
        """Empty before Kubernetes 1.28, which has no way to ask."""
        try:
            reply = self.kube.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return ""
        return str(reply.body["status"]["userInfo"]["username"])

"""Fleet's objects, as far as fleetns needs them. The same models serve files and live objects."""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fleetns._config.durations import seconds_in
from fleetns._config.scalars import Unquoted
from fleetns._config.schema import FieldPath, Flag, Integer, Model, Text, refuse
from fleetns._config.syntax import Fault, name_fault, namespace_fault, selector_fault
from fleetns._model.selector import Requirement, Selector

API_VERSION = "fleet.cattle.io/v1alpha1"
MADE_BY = {"GitRepo": "fleet.cattle.io/repo-name", "HelmOp": "fleet.cattle.io/fleet-helm-name"}
"""The label in which a Bundle names the object that Fleet made it from."""
_MAX_EXPRESSIONS = 10_000


def _duration(value: Any) -> float | None:
    seconds = seconds_in(value) if isinstance(value, str) else None
    if seconds is None:
        refuse(Fault("this is not a duration", "Use the units h, m, s and ms, as in 90s or 1h30m."))
    return seconds or None


def _base64(value: Any) -> bytes:
    try:
        return b64decode(re.sub("[\r\n]", "", "" if value is None else value), validate=True)
    except (TypeError, ValueError):
        refuse(Fault("this is not base64", "Encode it, for example with `base64 -w0`."))
        raise


def _few(expressions: Any) -> Any:
    if isinstance(expressions, list) and len(expressions) > _MAX_EXPRESSIONS:
        refuse(Fault(f"this has more than {_MAX_EXPRESSIONS:,} entries", "Use fewer, with more values each."))
    return expressions


def _secret_text(value: Any) -> Any:
    if isinstance(value, Unquoted) and not value.is_exact:
        refuse(Fault("YAML does not read this as text", "Quote it."))
    return "" if value is None else value


def texts_by_key(value: Any) -> dict[str, str]:
    """Labels that are only selected by, and so are never an error."""
    given = value if isinstance(value, dict) else {}
    return {str(key): str(text or "") for key, text in given.items() if isinstance(text, str | None)}


Base64 = Annotated[bytes, BeforeValidator(_base64)]


class Expression(Model):
    key: Text
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            refuse(Fault(f"the operator {self.operator} {'takes no' if self.values else 'needs'} values"))
        return self


class LabelSelector(Model):
    match_labels: dict[Text, Text] = Field(default_factory=dict)
    match_expressions: Annotated[tuple[Expression, ...], BeforeValidator(_few)] = ()

    @cached_property
    def selector(self) -> Selector:
        equalities = (Requirement(key, "In", (value,)) for key, value in self.match_labels.items())
        expressions = (Requirement(each.key, each.operator, each.values) for each in self.match_expressions)
        return Selector((*equalities, *expressions))


def selector_faults(node: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Fault]]:
    """For each selector in a model that Kubernetes' library cannot compile."""
    if isinstance(node, LabelSelector):
        if fault := selector_fault(node.selector):
            yield path, fault
    elif isinstance(node, Model):
        for name, field in type(node).model_fields.items():
            yield from selector_faults(getattr(node, name), (*path, field.alias or name))
    elif type(node) is tuple:
        for index, item in enumerate(node):
            yield from selector_faults(item, (*path, index))


class Criteria(Model):
    """Which clusters a target or a customization means."""

    cluster_name: Text = ""
    cluster_selector: LabelSelector | None = None
    cluster_group: Text = ""
    cluster_group_selector: LabelSelector | None = None


class BundleDeploymentOptions(Model):
    """Fleet has these in a fleet.yaml, a customization, a Bundle, a HelmOp and a BundleDeployment."""

    namespace: Text = ""
    default_namespace: Text = ""
    service_account: Text = ""
    namespace_labels: dict[Text, Text] = Field(default_factory=dict)
    namespace_annotations: dict[Text, Text] = Field(default_factory=dict)
    keep_resources: Flag = False

    @property
    def release_namespace(self) -> str:
        return self.namespace or self.default_namespace or "default"

    @property
    def keys(self) -> frozenset[str]:
        return frozenset((*self.namespace_labels, *self.namespace_annotations))


class Metadata(Model):
    # Annotations stay out: on a Secret, kubectl's last-applied one holds the values.
    name: Text
    namespace: Text = ""


class LabelledMetadata(Metadata):
    labels: dict[Text, Text] = Field(default_factory=dict)
    annotations: dict[Text, Text] = Field(default_factory=dict)


class SelectedMetadata(Metadata):
    labels: Annotated[dict[str, str], BeforeValidator(texts_by_key)] = Field(default_factory=dict)


class BundleMetadata(SelectedMetadata):
    generation: Any = None


class Resource(Model):
    metadata: Metadata

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def title(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.metadata.namespace, self.metadata.name)))}"

    def governs(self, namespace: str) -> bool:
        """Whether it shares a namespace with another object. Having none is like being in all."""
        return not namespace or self.metadata.namespace in ("", namespace)


class BundlePath(Model):
    base: Text = ""
    options: Text = ""


class GitRepoSpec(Model):
    repo: Text = Field(default="", repr=False)
    """It may hold a password."""
    branch: Text = ""
    revision: Text = ""
    paths: tuple[Text, ...] = ()
    bundles: tuple[BundlePath, ...] = ()
    targets: tuple[Criteria, ...] = ()
    service_account: Text = ""
    target_namespace: Text = ""
    paused: Flag = False
    keep_resources: Flag = False
    polling_interval: Annotated[float | None, BeforeValidator(_duration)] = None
    """In seconds. Zero means unset, as in Fleet."""
    disable_polling: Flag = False
    force_sync_generation: Integer = 0
    client_secret_name: Text = ""
    webhook_secret: Text = ""
    ca_bundle: Annotated[Base64 | None, AfterValidator(lambda pem: pem or None)] = None
    insecure_skip_tls_verify: Flag = Field(default=False, alias="insecureSkipTLSVerify")


class GitRepoStatus(Model):
    commit: Text = ""
    webhook_commit: Text = ""


class GitRepo(Resource):
    metadata: SelectedMetadata
    spec: GitRepoSpec
    status: GitRepoStatus = Field(default_factory=GitRepoStatus)

    def name_faults(self) -> Iterator[tuple[FieldPath, Fault]]:
        """These names end up in URLs, headers and field managers."""
        spec = self.spec
        faults = {
            ("metadata", "name"): name_fault(self.metadata.name, "GitRepo"),
            ("metadata", "namespace"): self.metadata.namespace and namespace_fault(self.metadata.namespace),
            ("spec", "targetNamespace"): spec.target_namespace and namespace_fault(spec.target_namespace),
        }
        for field, name, of in (
            ("serviceAccount", spec.service_account, "service account"),
            ("clientSecretName", spec.client_secret_name, "Secret"),
            ("webhookSecret", spec.webhook_secret, "Secret"),
        ):
            faults["spec", field] = name and name_fault(name, of)
        return ((path, fault) for path, fault in faults.items() if isinstance(fault, Fault))


class BundleObject(Resource):
    """One that is a single bundle, with no git behind it."""

    metadata: BundleMetadata
    spec: Any = Field(repr=False)
    """A `Document`. It is read like a fleet file, so that its errors stop no other bundle."""


class Bundle(BundleObject):
    pass


class HelmOp(BundleObject):
    pass


class HelmOptions(Model):
    repo: Text = Field(default="", repr=False)
    chart: Text = Field(default="", repr=False)
    version: Any = None


class ChartSource(Model):
    """The part of a HelmOp's spec that says where its chart comes from."""

    helm: HelmOptions = Field(default_factory=HelmOptions)
    helm_secret_name: Text = ""


class BundleNamespaceMapping(Resource):
    bundle_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None


class Namespace(Resource):
    """One of the management cluster's, for the labels that mappings select it by."""

    metadata: SelectedMetadata


class GitRepoRules(Model):
    """The fields that a Policy has under `gitRepo`, and a GitRepoRestriction at its top level."""

    default_service_account: Text = ""
    default_client_secret_name: Text = ""
    allowed_client_secret_names: tuple[Text, ...] = ()
    allowed_repo_patterns: tuple[Text, ...] = ()


class HelmOpRules(Model):
    default_service_account: Text = ""
    default_helm_secret_name: Text = ""
    allowed_helm_secret_names: tuple[Text, ...] = ()
    allowed_helm_repo_patterns: tuple[Text, ...] = ()
    allowed_chart_patterns: tuple[Text, ...] = ()


class Policy(Resource):
    require_service_account: Flag = False
    allowed_service_accounts: tuple[Text, ...] = ()
    allow_namespace_creation: Flag = False
    git_repo: GitRepoRules = Field(default_factory=GitRepoRules)
    helm_op: HelmOpRules = Field(default_factory=HelmOpRules)


class GitRepoRestriction(Resource, GitRepoRules):
    allowed_service_accounts: tuple[Text, ...] = ()
    allowed_target_namespaces: tuple[Text, ...] = ()
    allowed_target_namespace_selector: LabelSelector | None = None


class ClusterSpec(Model):
    paused: Flag = False
    template_values: dict[str, Any] = Field(default_factory=dict, repr=False)


class Cluster(Resource):
    metadata: LabelledMetadata
    spec: ClusterSpec = Field(default_factory=ClusterSpec)


class ClusterGroupSpec(Model):
    selector: LabelSelector | None = None


class ClusterGroup(Resource):
    metadata: LabelledMetadata
    spec: ClusterGroupSpec = Field(default_factory=ClusterGroupSpec)


class Secret(Resource):
    type: Text = "Opaque"
    data: dict[str, Base64] = Field(default_factory=dict, repr=False)
    string_data: dict[str, Annotated[str, BeforeValidator(_secret_text)]] = Field(
        default_factory=dict, repr=False
    )

    @property
    def values(self) -> dict[str, bytes]:
        return self.data | {key: text.encode() for key, text in self.string_data.items()}

"""Kubernetes' admission plugins, by minor version. A test holds the table to a real kube-apiserver."""

from dataclasses import dataclass

OLDEST, NEWEST = 23, 36
"""The minor versions that the table covers."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plugin:
    added: int = 0
    removed: int | None = None
    """The first version without it."""
    required: bool = False
    """The API server starts without it, but the cluster is then unsafe or broken."""
    forbidden: bool = False
    configurable_from: int | None = None
    takes_kubeconfig: bool = False

    def is_in(self, minor: int) -> bool:
        return self.added <= minor and (self.removed is None or minor < self.removed)

    def is_configurable_in(self, minor: int) -> bool:
        return self.configurable_from is not None and self.configurable_from <= minor


_WEBHOOK = Plugin(required=True, configurable_from=0, takes_kubeconfig=True)

PLUGINS = {
    **dict.fromkeys(
        (
            *("AlwaysAdmit", "AlwaysDeny", "AlwaysPullImages", "CertificateApproval", "CertificateSigning"),
            *("CertificateSubjectRestriction", "DefaultIngressClass", "DefaultStorageClass"),
            *("DefaultTolerationSeconds", "DenyServiceExternalIPs", "ExtendedResourceToleration"),
            *("LimitPodHardAntiAffinityTopology", "LimitRanger", "NamespaceAutoProvision", "NamespaceExists"),
            *("OwnerReferencesPermissionEnforcement", "PersistentVolumeClaimResize", "RuntimeClass"),
            *("ServiceAccount", "TaintNodesByCondition"),
        ),
        Plugin(),
    ),
    **dict.fromkeys(
        ("NamespaceLifecycle", "NodeRestriction", "Priority", "StorageObjectInUseProtection"),
        Plugin(required=True),
    ),
    **dict.fromkeys(
        ("EventRateLimit", "PodNodeSelector", "PodTolerationRestriction", "ResourceQuota"),
        Plugin(configurable_from=0),
    ),
    **dict.fromkeys(
        ("JobValidation", "PodGroupProtection", "PodGroupWorkloadExists", "PodResizeValidator"),
        Plugin(added=36),
    ),
    "ClusterTrustBundleAttest": Plugin(added=27),
    "ImagePolicyWebhook": Plugin(configurable_from=0, takes_kubeconfig=True),
    "MutatingAdmissionPolicy": Plugin(added=32, configurable_from=36),
    "MutatingAdmissionWebhook": _WEBHOOK,
    "NodeDeclaredFeatureValidator": Plugin(added=35),
    "PersistentVolumeLabel": Plugin(removed=31),
    "PodSecurity": Plugin(added=22, required=True, configurable_from=0),
    "PodSecurityPolicy": Plugin(removed=25),
    "PodTopologyLabels": Plugin(added=33),
    "SecurityContextDeny": Plugin(removed=30, forbidden=True),
    "ValidatingAdmissionPolicy": Plugin(added=26, configurable_from=36),
    "ValidatingAdmissionWebhook": _WEBHOOK,
}

POD_SECURITY_VERSIONS = {
    "pod-security.admission.config.k8s.io/v1": 25,
    "pod-security.admission.config.k8s.io/v1beta1": 23,
    "pod-security.admission.config.k8s.io/v1alpha1": 22,
}
"""The first minor version that reads each form of PodSecurityConfiguration, newest first."""

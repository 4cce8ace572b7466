"""The closed lists of reasons. Programs match on these words, so none is ever renamed."""

from enum import StrEnum


class Reason(StrEnum):
    # What was read
    INVALID = "Invalid"
    UNREADABLE = "Unreadable"
    TOO_LARGE = "TooLarge"
    IGNORED = "Ignored"
    NO_MATCH = "NoMatch"
    SUBMODULE = "Submodule"
    NAME_COLLISION = "NameCollision"
    FLEET_DIFFERS = "FleetDiffers"
    BASE_BROKEN = "BaseBroken"
    POLICY_VIOLATION = "PolicyViolation"
    UNKNOWN_CLUSTER = "UnknownCluster"
    WRONG_CLUSTER = "WrongCluster"
    FLEET_NOT_DEPLOYED = "FleetNotDeployed"
    CONFIGURATION_INVALID = "ConfigurationInvalid"
    FETCH_FAILED = "FetchFailed"
    SECRET_MISSING = "SecretMissing"
    SECRET_UNREADABLE = "SecretUnreadable"
    UNREGISTERED = "Unregistered"
    MALFORMED_WEBHOOK = "MalformedWebhook"

    # What was planned
    PRUNE_HELD = "PruneHeld"
    EMPTY = "Empty"
    PAUSED = "Paused"
    KEPT = "Kept"
    LEFTOVER = "Leftover"
    ADOPTED = "Adopted"
    RELEASED = "Released"
    CONFLICT = "Conflict"
    SET_BY_HELM = "SetByHelm"
    BLOCKS_HELM = "BlocksHelm"
    PINNED = "Pinned"
    BELOW_FLOOR = "BelowFloor"
    UNCHECKED_WEAKENING = "UncheckedWeakening"
    PODS_VIOLATE = "PodsViolate"
    NAMESPACE_MISSING = "NamespaceMissing"
    ACCOUNT_MISSING = "AccountMissing"
    ACCOUNT_REQUIRED = "AccountRequired"
    WRITES_AS_ITSELF = "WritesAsItself"

    # What was made of workloads
    WORKLOAD_REFUSED = "WorkloadRefused"
    ROLLBACK_REFUSED = "RollbackRefused"
    NOT_CHECKED = "NotChecked"
    NOT_SUGGESTED = "NotSuggested"
    NO_LEVEL = "NoLevel"
    NEWER_VERSION = "NewerVersion"

    # What the API server made of it
    API_ERROR = "ApiError"
    UNREACHABLE = "Unreachable"
    UNAUTHORIZED = "Unauthorized"
    FORBIDDEN = "Forbidden"
    REFUSED = "Refused"
    OVERRULED = "Overruled"
    NOT_IMPERSONATED = "NotImpersonated"
    TIMED_OUT = "TimedOut"
    SERVER_WARNING = "ServerWarning"
    PROGRESSING_WITH_RETRY = "ProgressingWithRetry"
    CONTENDED = "Contended"
    FOREIGN_KEY_DELETED = "ForeignKeyDeleted"
    LEDGER_UNREADABLE = "LedgerUnreadable"
    NOT_LEADER = "NotLeader"
    NOT_REPORTED = "NotReported"

    # Only in status and Events
    APPLIED = "Applied"
    FETCHED = "Fetched"
    CHANGED = "Changed"
    DRY_RUN = "DryRun"
    PROGRESSING = "Progressing"
    BUNDLES_NOT_READY = "BundlesNotReady"
    BUNDLES_FAILING = "BundlesFailing"
    NO_FAILURES = "NoFailures"
    NOT_RUNNING = "NotRunning"
    DRIFTED = "Drifted"
    UNVERIFIED = "Unverified"

    # The set-up
    USAGE = "Usage"
    NO_KUBECONFIG = "NoKubeconfig"
    BAD_KUBECONFIG = "BadKubeconfig"
    NO_AGENT_NAMESPACE = "NoAgentNamespace"
    NO_CRDS = "NoCRDs"
    SIDECAR_RUNNING = "SidecarRunning"
    MISSING_EXTRA = "MissingExtra"
    NO_CONTROL_PLANE = "NoControlPlane"
    INTERNAL_ERROR = "InternalError"
    GUARD_HOLDS_NOTHING = "GuardHoldsNothing"
    GUARD_REFUSES_HELM = "GuardRefusesHelm"
    GUARD_CONFINES_SYSTEM_USER = "GuardConfinesSystemUser"

    # The sidecar's certificate
    NOT_ISSUED = "NotIssued"
    NOT_APPROVED = "NotApproved"
    NOT_SIGNED = "NotSigned"
    NOT_ACCEPTED = "NotAccepted"
    WRONG_CERTIFICATE = "WrongCertificate"
    NO_SCRATCH = "NoScratch"
    DENIED = "Denied"
    FAILED = "Failed"
    DELETED = "Deleted"
    EXPIRED = "Expired"


class DoctorReason(StrEnum):
    """What only `doctor` says. It also uses the reasons above."""

    PASSED = "Passed"
    NO_RIGHT = "NoRight"

    # The installation
    CRD_OUTDATED = "CRDOutdated"
    NOT_INSTALLED = "NotInstalled"
    NO_SETTINGS = "NoSettings"
    CALLERS_RIGHTS = "CallersRights"

    # Bundles and their accounts
    NO_BUNDLES = "NoBundles"
    BUNDLES_UNREAD = "BundlesUnread"
    WRITES_AS_AGENT = "WritesAsAgent"

    # Pod Security
    POD_SECURITY_OFF = "PodSecurityOff"
    NO_PROBE = "NoProbe"
    MISSPELT = "Misspelt"
    NO_FLOOR = "NoFloor"

    # The guard and the shield
    NO_GUARD = "NoGuard"
    GUARD_UNAVAILABLE = "GuardUnavailable"
    GUARD_MISSES_IDENTITY = "GuardMissesIdentity"
    GUARD_UNBOUND = "GuardUnbound"
    GUARD_OUTDATED = "GuardOutdated"
    GUARD_AUDITS = "GuardAudits"
    GUARD_STOPS_JOINING = "GuardStopsJoining"
    GUARD_STALLS_FLEET = "GuardStallsFleet"
    NO_SHIELD = "NoShield"
    SHIELD_DOWN = "ShieldDown"
    SHIELD_DISTRUSTED = "ShieldDistrusted"
    SHIELD_NOT_ACTING = "ShieldNotActing"
    SHIELD_UNAVAILABLE = "ShieldUnavailable"
    SHIELD_UNBOUND = "ShieldUnbound"
    SHIELD_OUTDATED = "ShieldOutdated"
    SHIELD_LEAVES_UNLABELLED = "ShieldLeavesUnlabelled"

    # Fleet
    FLEET_UNREAD = "FleetUnread"
    HELM_ERASES_LEVEL = "HelmErasesLevel"
    NOBODY_CREATES = "NobodyCreates"
    FLEET_VERSION_UNKNOWN = "FleetVersionUnknown"
    FLEET_DROPS_POD_SECURITY = "FleetDropsPodSecurity"
    FLEET_APPLIES_POD_SECURITY = "FleetAppliesPodSecurity"

    # The sidecar's certificate
    WRONG_IDENTITY = "WrongIdentity"
    KEY_ON_DISK = "KeyOnDisk"
    NO_REQUEST = "NoRequest"
    REQUEST_UNDER_WAY = "RequestUnderWay"
    REQUEST_REFUSED = "RequestRefused"
    NO_APPROVER = "NoApprover"
    OTHER_APPROVER = "OtherApprover"
    APPROVER_MISMATCH = "ApproverMismatch"
    APPROVER_STOPPED = "ApproverStopped"

    # The API server's admission settings
    VERSION_UNKNOWN = "VersionUnknown"
    VERSION_UNREADABLE = "VersionUnreadable"
    PLUGIN_UNKNOWN = "PluginUnknown"
    PLUGIN_NOT_IN_VERSION = "PluginNotInVersion"
    PLUGIN_GONE = "PluginGone"
    PLUGIN_REQUIRED = "PluginRequired"
    PLUGIN_FORBIDDEN = "PluginForbidden"
    PLUGIN_CONFLICT = "PluginConflict"
    PLUGIN_REPEATED = "PluginRepeated"
    PLUGIN_DISABLED = "PluginDisabled"
    KUBECONFIG_NOT_TAKEN = "KubeconfigNotTaken"
    CONFIGURATION_NOT_TAKEN = "ConfigurationNotTaken"


class ApproverReason(StrEnum):
    # In the conditions of a certificate request
    AS_EXPECTED = "AsExpected"
    WRONG_REQUESTER = "WrongRequester"
    WRONG_GROUPS = "WrongGroups"
    WRONG_SIGNER = "WrongSigner"
    WRONG_USAGES = "WrongUsages"
    WRONG_LIFETIME = "WrongLifetime"
    UNPARSABLE = "Unparsable"
    BAD_SIGNATURE = "BadSignature"
    OWN_NAME = "OwnName"
    WRONG_SUBJECT = "WrongSubject"
    EXTENSIONS = "Extensions"

    # In Events
    APPROVED = "Approved"
    DENIED = "Denied"
    LEFT_PENDING = "LeftPending"

"""The set-up of `run --identity`: the requester, the approver, and what became of the last request."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fleetns._doctor.access import Subject, needs
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.pods import SHARED_MEMORY, Container
from fleetns._doctor.remarks import CheckResult, finding, note, passed
from fleetns._identity.grant import LABEL_KEY, LABEL_VALUE, REQUESTS, SIGNER, conditions_of
from fleetns._kube.client import Json
from fleetns._model.reasons import DoctorReason, Reason

_GROUP = "certificates.k8s.io"
_REQUESTS = "certificatesigningrequests"
_APPROVER = "fleetns-approver"
_PATIENCE = timedelta(seconds=30)


def check_identity(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    if not (user := cluster.identity):
        return
    yield from cluster.reviewer.review(needs(cluster.account, "create get", _REQUESTS, group=_GROUP))
    if cluster.container:
        yield from _check_pod(cluster.container, user)
    pages = cluster.kube.pages(REQUESTS, {"labelSelector": f"{LABEL_KEY}={LABEL_VALUE}"})
    ours = [
        each for page in pages for each in page["items"] if each["spec"]["username"] == cluster.account.user
    ]
    ours.sort(
        key=lambda each: (each["metadata"]["creationTimestamp"], int(each["metadata"]["resourceVersion"]))
    )
    if ours:
        yield from check_request(ours[-1], datetime.now(UTC))
    else:
        message = f"{cluster.account} has no request on record, so nothing shows that this cluster signs them"
        yield note(DoctorReason.NO_REQUEST, message, "Check again once the pod has started.")
    if approver := cluster.workload(_APPROVER):
        yield from _check_approver(cluster, approver, user)
    elif ours and ours[-1].get("status", {}).get("certificate"):
        yield note(
            DoctorReason.OTHER_APPROVER,
            f"there is no Deployment {_APPROVER}: something else approved the request",
        )
    else:
        message = f"there is no Deployment {_APPROVER} in {cluster.agent_namespace} to approve the requests"
        yield finding(DoctorReason.NO_APPROVER, message, "Set the chart's approver.enabled=true.")
    yield passed(f"{cluster.account} is set up to become {user}")


def check_request(request: Json, now: datetime) -> Iterator[CheckResult]:
    name, conditions = request["metadata"]["name"], conditions_of(request)
    if refusal := conditions.get("Denied") or conditions.get("Failed"):
        why = refusal.get("message") or refusal.get("reason") or "no reason is given"
        message = f"the latest request, {name}, is {refusal['type']}: {why}"
        yield finding(DoctorReason.REQUEST_REFUSED, message, "Correct that. The pod asks again by itself.")
    elif not request.get("status", {}).get("certificate"):
        since = (
            conditions.get("Approved", {}).get("lastUpdateTime") or request["metadata"]["creationTimestamp"]
        )
        if now - datetime.fromisoformat(since) < _PATIENCE:
            yield note(
                DoctorReason.REQUEST_UNDER_WAY, f"the request {name} is under way", "Check again in a minute."
            )
        elif "Approved" in conditions:
            remedy = "If this cluster does not sign client certificates, as EKS does not, drop --identity."
            yield finding(Reason.NOT_SIGNED, f"the request {name} was approved but not signed", remedy)
        else:
            remedy = "Check that the approver is running, and read its log."
            yield finding(Reason.NOT_APPROVED, f"nothing has decided on the request {name}", remedy)


def _check_pod(container: Container, user: str) -> Iterator[CheckResult]:
    if (asked := container.value("--identity")) != user:
        message = f"the pod asks for {f'the user {asked}' if asked else 'no identity'}, not for {user}"
        yield finding(
            DoctorReason.WRONG_IDENTITY, message, "Set the chart's identity.enabled and identity.user."
        )
    elif not container.is_in_memory(container.variable("FLEETNS_KEY_DIR") or SHARED_MEMORY):
        remedy = "Mount an emptyDir with medium: Memory, and name its path in FLEETNS_KEY_DIR."
        yield finding(
            DoctorReason.KEY_ON_DISK, "the pod's private key is not on a memory-backed volume", remedy
        )


def _check_approver(cluster: ExaminedCluster, deployment: Json, user: str) -> Iterator[CheckResult]:
    pod = deployment["spec"]["template"]["spec"]
    container = Container.named("approver", pod) or Container(pod["containers"][0], pod)
    for flag, expected in (("--user", user), ("--requester", cluster.account.account_name)):
        if expected and (given := container.value(flag)) != expected:
            message = f"the approver has {flag}={given or ''}, so it denies these requests"
            yield finding(DoctorReason.APPROVER_MISMATCH, message, f"Give it {flag}={expected}.")
    if deployment["spec"]["replicas"] == 0:
        remedy = f"Run: kubectl -n {cluster.agent_namespace} scale deployment {_APPROVER} --replicas=1"
        yield finding(DoctorReason.APPROVER_STOPPED, "the approver is scaled to zero", remedy)
    approver = Subject.account(cluster.agent_namespace, container.account)
    yield from cluster.reviewer.review(
        [
            *needs(approver, "get list watch", _REQUESTS, group=_GROUP),
            *needs(approver, "update", f"{_REQUESTS}/approval", group=_GROUP),
            *needs(approver, "approve", "signers", group=_GROUP, name=SIGNER),
            *needs(approver, "create patch", "events", namespace="default"),
        ]
    )

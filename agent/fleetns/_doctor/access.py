"""Asks the API server who may do what."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple

from fleetns._doctor.remarks import CheckResult, Severity, finding, result_of, some, unchecked
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._model.problems import Problem
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._podsecurity import rancher

_REVIEWS = "/apis/authorization.k8s.io/v1"
_ACCOUNT = "system:serviceaccount:"


class Subject(NamedTuple):
    user: str
    is_caller: bool = False

    @classmethod
    def account(cls, namespace: str, name: str) -> "Subject":
        return cls(f"{_ACCOUNT}{namespace}:{name}")

    @property
    def account_name(self) -> str | None:
        """As `NAMESPACE/NAME`."""
        return self.user.removeprefix(_ACCOUNT).replace(":", "/") if self.user.startswith(_ACCOUNT) else None

    @property
    def groups(self) -> list[str]:
        """Those that its token or certificate gives it. A review adds none by itself."""
        namespace = (self.account_name or "").partition("/")[0]
        of_accounts = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"] if namespace else []
        return ["system:authenticated", *of_accounts]

    def __str__(self) -> str:
        if self.account_name:
            return f"service account {self.account_name}"
        return f"user {self.user}" if self.user else "the current user"


class Need(NamedTuple):
    subject: Subject
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""
    loss: str = ""
    """For a right that fleetns can do without: what it then does not do."""

    @property
    def for_any_name(self) -> "Need":
        return self._replace(name="")

    @property
    def attributes(self) -> Json:
        resource, _, subresource = self.resource.partition("/")
        # A request for a namespace is also one within it, so a Role there can grant it.
        namespace = self.name if resource == "namespaces" else self.namespace
        what = {"group": self.group, "resource": resource, "subresource": subresource}
        return {**what, "verb": self.verb, "namespace": namespace, "name": self.name}


def needs(subject: Subject, verbs: str, resource: str, **where: str) -> list[Need]:
    return [Need(subject, verb, resource, **where) for verb in verbs.split()]


class Reviewer:
    def __init__(self, kube: Kube, pool: Executor) -> None:
        self._kube = kube
        self._pool = pool
        self._answers: dict[Need, bool | None] = {}
        self._may_ask_about_others = True
        self._unproven: dict[str, Problem] = {}
        """By user: why a question asked in that name would be answered for somebody else."""

    def review(self, wanted: Iterable[Need]) -> Iterator[CheckResult]:
        """A finding for each rule that is lacking, and a remark on those whom we may not ask about."""
        distinct = list(dict.fromkeys(wanted))
        # Whoever may do a thing to any object needs no review for each of a thousand.
        self._settle(wide for wide, count in Counter(n.for_any_name for n in distinct).items() if count > 1)
        doubtful = [need for need in distinct if not self._answers.get(need.for_any_name)]
        self._settle(doubtful)
        yield from _lacking(need for need in doubtful if self._answers[need] is False)
        unknown = sorted({need.subject for need in doubtful if self._answers[need] is None})
        if unproven := [subject for subject in unknown if subject.user in self._unproven]:
            cause, names = self._unproven[unproven[0].user], tuple(map(str, unproven))
            message = f"the rights of {some(names)} are unknown: {cause.message}"
            yield result_of(Severity.UNCHECKED, cause, message=message, names=names)
        if hidden := sorted({str(subject) for subject in unknown if subject.user not in self._unproven}):
            yield unchecked(
                DoctorReason.NO_RIGHT,
                f"you may not review the rights of {some(hidden)}",
                "Run doctor as a user who may create subjectaccessreviews, or impersonate them.",
                names=tuple(hidden),
            )

    def _settle(self, questions: Iterable[Need]) -> None:
        new = [need for need in questions if need not in self._answers]
        self._answers.update(zip(new, self._pool.map(self._ask, new), strict=True))

    def _ask(self, need: Need) -> bool | None:
        subject, spec = need.subject, {"resourceAttributes": need.attributes}
        if subject.is_caller:
            return self._post("selfsubjectaccessreviews", spec)
        if self._may_ask_about_others:
            who = {"user": subject.user, "groups": subject.groups}
            if (answer := self._post("subjectaccessreviews", {**spec, **who})) is not None:
                return answer
            self._may_ask_about_others = False
        return self._post("selfsubjectaccessreviews", spec, as_user=subject.user)

    def _post(self, kind: str, spec: Json, as_user: str | None = None) -> bool | None:
        try:
            reply = self._kube.request("POST", f"{_REVIEWS}/{kind}", {"spec": spec}, as_user=as_user)
        except ApiError as error:
            if as_user and error.problems[0].reason == Reason.NOT_IMPERSONATED:
                self._unproven[as_user] = error.problems[0]
            if error.status == 403:
                return None
            raise
        return bool(reply.body["status"]["allowed"])


def _lacking(refused: Iterable[Need]) -> Iterator[CheckResult]:
    """As few rules as grant these needs and no more."""
    names: dict[Need, list[str]] = defaultdict(list)
    for need in refused:
        names[need.for_any_name].append(need.name)
    verbs: dict[tuple[Need, tuple[str, ...]], list[str]] = defaultdict(list)
    for need, each in names.items():
        verbs[need._replace(verb=""), () if "" in each else tuple(sorted(each))].append(need.verb)
    for (need, only), missing in verbs.items():
        rule = {"apiGroups": [need.group], "resources": [need.resource], "verbs": missing}
        what = f"{need.resource} {some(only)}" if only else need.resource
        # A project's namespace is named after its cluster, and need not exist on that cluster.
        where = f" in {need.namespace}" if need.namespace and need.group != rancher.GROUP else ""
        loss = f", so {need.loss}; all else works" if need.loss else ""
        yield finding(
            Reason.FORBIDDEN,
            f"{need.subject} may not {', '.join(missing)} {what}{where}{loss}",
            f"Bind it to a {f'Role{where}' if where else 'ClusterRole'} with this rule: "
            + json.dumps({**rule, "resourceNames": only} if only else rule),
            names=only,
        )

"""The only code that writes a namespace, and always as the account of the bundle concerned."""

import re
from collections.abc import Mapping

from fleetns._kube.client import (
    APPLY,
    GIVE_UP_FIRST,
    JSON_PATCH,
    MERGE,
    UNCHECKED_FIELDS,
    ApiError,
    Json,
    Kube,
    Reply,
)
from fleetns._model.keys import Key
from fleetns._model.managers import RELEASED
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Effect
from fleetns._plan.accounts import Accounts
from fleetns._plan.claims import Claim
from fleetns._plan.live import NAME_LABEL, LiveNamespace
from fleetns._plan.planner import Step
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity import rancher
from fleetns._reconcile.cluster import NAMESPACES

CANARY = "fleetnsExpectsAWarning"
"""A field that no namespace has, so that the server warns of it."""

# The shield undoes a write that names no field manager.
_DRY_RUN = {"dryRun": "All", "fieldManager": "fleetns"}


class Writer:
    def __init__(self, kube: Kube, accounts: Accounts) -> None:
        self._kube = kube
        self._accounts = accounts

    def send(self, step: Step, live: LiveNamespace, *, dry_run: bool = False) -> Reply:
        """Fails with 409 unless the namespace is still exactly as planned from."""
        write = step.write
        self._prove(step)
        params = {**(_DRY_RUN if dry_run else {}), "fieldManager": write.manager}
        if write.verb is Verb.RELEASE:
            return self._patch(live, write.claim, JSON_PATCH, _release(write, live), params)
        # The uid keeps an apply from re-creating a namespace that has just been deleted.
        same = {"uid": live.uid, "resourceVersion": live.version} if live.uid else {}
        if write.verb is Verb.REMOVE:
            removal = {"metadata": {**same, **_maps(dict.fromkeys(write.values))}}
            return self._patch(live, write.claim, MERGE, removal, params)
        metadata = {"name": live.name, **same, **_maps(write.values)}
        # Creation is not forced: a namespace that has just appeared may have values that we would owe back.
        params["force"] = "true" if live.uid else "false"
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        return self._patch(live, write.claim, APPLY, manifest, params | UNCHECKED_FIELDS)

    def try_values(
        self, step: Step, values: Mapping[Key, str | None], live: LiveNamespace, *, canary: bool = False
    ) -> Reply:
        """A dry run of these values alone, as the step's account. `canary` makes sure of one warning."""
        self._prove(step)
        body = {"metadata": _maps(values), **({CANARY: True} if canary else {})}
        return self._patch(live, step.write.claim, MERGE, body, _DRY_RUN)

    def probe(self, claim: Claim | None, live: LiveNamespace) -> None:
        """Fails with 403 if the bundle's account may not write the namespace at all."""
        self._patch(live, claim, MERGE, {}, _DRY_RUN)

    def explain(
        self, error: ApiError, claim: Claim | None, live: LiveNamespace, changes: Mapping[Key, str | None]
    ) -> Problem:
        """A refusal, with the account, the verb and the rule to add."""
        if error.problems[0].reason == Reason.NOT_IMPERSONATED:
            return error.problems[0]
        account, home = claim.account if claim else None, self._accounts.namespace
        who = f"service account {home}/{account}" if account else "fleetns itself"
        denied = re.search(r'cannot (\w+) resource "', error.message) if error.status == 403 else None
        if error.denies_impersonation:
            message = f"fleetns may not impersonate {who}" + ("" if denied else f": {error.message}")
            remedy = f"Give fleetns this rule in {home}: {_rule('serviceaccounts', 'impersonate', account)}"
        elif denied:
            message = f"{who} may not {denied[1]} namespace {live.name}"
            rule = _rule("namespaces", denied[1], None if denied[1] == "create" else live.name)
            remedy = f"Bind it to a role with this rule: {rule}"
        elif rights := _project_rights(error, live, changes):
            right, keys = next(iter(rights.items()))
            message = (
                f"Rancher's webhook wants {who} to have {right.verb}, to change {', '.join(map(str, keys))}"
            )
            rules = (_rule("projects", each.verb, each.project, rancher.GROUP) for each in rights)
            remedy = f"Bind it to a ClusterRole with {'this rule' if len(rights) == 1 else 'these rules'}: "
            remedy += " and ".join(rules)
        else:
            message = f"the API server refused {who}: {error.message}"
            remedy = "Change what is declared, or the policy that refuses it."
            return Problem(message=message, remedy=remedy, reason=Reason.REFUSED)
        return Problem(message=message, remedy=remedy, reason=Reason.FORBIDDEN)

    def _prove(self, step: Step) -> None:
        """Where a mistake would open a namespace up, the proofs of other accounts are not enough."""
        user = self._user(step.write.claim)
        if user and any(change.pod_security is Effect.WEAKENING for change in step.changes):
            self._kube.prove(user)

    def _user(self, claim: Claim | None) -> str | None:
        return self._accounts.user(claim.account) if claim and claim.account else None

    def _patch(
        self,
        live: LiveNamespace,
        claim: Claim | None,
        content_type: str,
        body: object,
        params: Mapping[str, str],
    ) -> Reply:
        path, user, params = f"{NAMESPACES}/{live.name}", self._user(claim), {**params, **GIVE_UP_FIRST}
        return self._kube.request("PATCH", path, body, params=params, content_type=content_type, as_user=user)


def _maps(values: Mapping[Key, str | None]) -> Json:
    maps: Json = {}
    for key, value in values.items():
        maps.setdefault(key.field.plural, {})[key.name] = value
    return maps


def _release(write: Write, live: LiveNamespace) -> list[Json]:
    same = {"op": "replace", "path": "/metadata/resourceVersion", "value": live.version}
    entry = f"/metadata/managedFields/{live.entries.index(write.manager)}"
    if write.values:
        kept: Json = {
            f"f:{kind}": {f"f:{name}": {} for name in names} for kind, names in _maps(write.values).items()
        }
        return [same, {"op": "replace", "path": f"{entry}/fieldsV1", "value": {"f:metadata": kept}}]
    if len(live.entries) > 1:
        return [same, {"op": "remove", "path": entry}]
    # The server ignores an emptied list, so the last entry is left holding a label that nobody can change.
    harmless: Json = {"f:metadata": {"f:labels": {f"f:{NAME_LABEL.name}": {}}}}
    return [
        same,
        {"op": "replace", "path": f"{entry}/manager", "value": RELEASED},
        {"op": "replace", "path": f"{entry}/fieldsV1", "value": harmless},
    ]


def _project_rights(
    error: ApiError, live: LiveNamespace, changes: Mapping[Key, str | None]
) -> dict[rancher.ProjectRight, list[Key]]:
    """The one that Rancher's webhook has found lacking, and any that it would have asked for next."""
    if error.status != 403 or not error.webhook.startswith(rancher.NAMESPACE_WEBHOOK):
        return {}
    after = {key: value for key, value in {**live.values, **changes}.items() if value is not None}
    # It says nothing when it refuses updatepsa, which it asks for first.
    granted = rancher.UPDATE_PSA if rancher.MANAGE_NAMESPACES in error.message else None
    return {
        right: keys
        for right, keys in rancher.rights_needed(live.values, after).items()
        if right.verb != granted
    }


def _rule(resource: str, verb: str, name: str | None, group: str = "") -> str:
    names = f", resourceNames: [{name}]" if name else ""
    return f'{{apiGroups: ["{group}"], resources: [{resource}]{names}, verbs: [{verb}]}}'

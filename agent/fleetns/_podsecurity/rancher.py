"""What Rancher's namespace webhook demands of a writer, beyond RBAC on the namespace itself.

It asks about the user who makes the request, so a key that is added in admission counts as the creator's.
"""

from collections.abc import Mapping
from typing import NamedTuple

from fleetns._model.keys import Field, Key
from fleetns._podsecurity.levels import LABELS

WEBHOOK_CONFIGURATION = "rancher.cattle.io"
"""The ValidatingWebhookConfiguration. A cluster that has it is under Rancher."""
NAMESPACE_WEBHOOK = "rancher.cattle.io.namespaces"
"""The webhook for updates. The names of those for creation begin the same."""

GROUP = "management.cattle.io"
PROJECT = Key(Field.ANNOTATION, "field.cattle.io/projectId")
UPDATE_PSA = "updatepsa"
MANAGE_NAMESPACES = "manage-namespaces"

_POD_SECURITY = tuple(Key(Field.LABEL, label) for label in LABELS)


class ProjectRight(NamedTuple):
    verb: str
    project: str = ""
    """Empty where the namespace is in no project. Only a rule that names none then allows it."""
    cluster: str = ""
    """The namespace in which the webhook looks for the right. Empty for the whole cluster."""

    @property
    def attributes(self) -> dict[str, str]:
        """The `resourceAttributes` of the access review that the webhook makes."""
        projects = {"group": GROUP, "version": "v3", "resource": "projects"}
        return {"verb": self.verb, **projects, "namespace": self.cluster, "name": self.project}


def rights_needed(before: Mapping[Key, str], after: Mapping[Key, str]) -> dict[ProjectRight, list[Key]]:
    """Each right that a write needs, in the order of asking, with the keys that need it.

    Both maps are the whole namespace's, and `before` is empty for a new one. Leaving a project needs nothing.
    """
    rights = {}
    project_id = after.get(PROJECT, "")
    if levels := [key for key in _POD_SECURITY if before.get(key) != after.get(key)]:
        cluster, colon, project = project_id.partition(":")
        rights[ProjectRight(UPDATE_PSA, project, cluster if colon else "")] = levels
    if is_project_id(project_id) and project_id != before.get(PROJECT):
        rights[ProjectRight(MANAGE_NAMESPACES, project_id.split(":")[1])] = [PROJECT]
    return rights


def is_project_id(value: str) -> bool:
    """Whoever sets another value, the empty one included, gets a 500: no right helps."""
    return ":" in value

"""What no status may say. The resourceVersions of one etcd are ordered, whatever the kind of object."""

from typing import NamedTuple

from fleetns._model.managers import bundle_manager

UNSEEN = "versions that came while the server could not be watched"
_FIELDS = ("labels", "annotations")
_TOKEN = ("labels", "kubernetes.io/metadata.name")
"""What a bundle holds once it has let go of all its keys for Helm."""


def contradictions(obj):
    """By the rules of kstatus, and our own."""
    status = obj.get("status", {})
    listed = status.get("conditions", [])
    states = {condition["type"]: condition["status"] for condition in listed}
    abnormal = [name for name in ("Reconciling", "Stalled") if name in states]
    if "Ready" not in states:
        yield "there is no Ready condition"
    if len(states) < len(listed):
        yield "a condition appears twice"
    if len(abnormal) > 1:
        yield "Reconciling stands beside Stalled"
    yield from (f"{name} is present, but not True" for name in abnormal if states[name] != "True")
    if any(each.get("observedGeneration") != status.get("observedGeneration") for each in listed):
        yield "the conditions and the status speak of different generations"
    if status.get("observedGeneration", 0) > obj["metadata"]["generation"]:
        yield "it speaks of a generation that is yet to come"
    if states.get("Ready") == "True":
        doubts = [*abnormal, *(name for name in ("errors", "changes") if status.get(name))]
        yield from (f"Ready=True stands beside {doubt}" for doubt in doubts)


class Version(NamedTuple):
    """Of a namespace. `metadata` is None once it has been deleted."""

    revision: int
    seen_at: float
    metadata: dict | str | None

    def value(self, field, key):
        return (self.metadata or {}).get(field, {}).get(key)

    def differences(self, spec):
        """Keys that lack the declared value, or that the bundle still holds without declaring them."""
        if self.metadata is UNSEEN:
            return []
        manager = bundle_manager(spec["repo"], spec["bundle"]), "Apply"
        entries = (self.metadata or {}).get("managedFields", ())
        held = next((e["fieldsV1"] for e in entries if (e["manager"], e["operation"]) == manager), {})
        return [
            f"{key} is {self.value(field, key)!r}, not {spec.get(field, {}).get(key)!r}"
            for field in _FIELDS
            for key in sorted(
                {*spec.get(field, ()), *_names(held.get("f:metadata", {}).get(f"f:{field}", ()))}
            )
            if (field, key) != _TOKEN and self.value(field, key) != spec.get(field, {}).get(key)
        ]


class StatusHistory:
    """The statuses of one NamespaceBundle, in the order written.

    Each tells of a version that the writer saw earlier, so drift may have come in between. But what the
    writer sees only moves forward, and it never trusts a silent watch for long. So `Ready=True` is a lie
    unless the namespace matched in a version that is recent, and no older than the last status told of.
    """

    STALE_AFTER_SECONDS = 45

    def __init__(self):
        self._told_of = 0

    def hear(self, obj, at, history):
        """Returns the lie, if it is one. `at` is when the status was seen, on the clock of `seen_at`."""
        spec, status, metadata = obj.get("spec", {}), obj.get("status", {}), obj["metadata"]
        if obj["kind"] != "NamespaceBundle" or status.get("observedGeneration") != metadata["generation"]:
            return None
        past = [Version(0, at, None), *(v for v in history if v.revision < int(metadata["resourceVersion"]))]
        # Each was in force until the next.
        visible = [
            version
            for version, successor in zip(past, [*past[1:], None], strict=True)
            if successor is None
            or (successor.revision > self._told_of and at - successor.seen_at < self.STALE_AFTER_SECONDS)
        ]
        if any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())):
            fitting = [version for version in visible if not version.differences(spec)]
            if not fitting:
                return f"Ready=True, though in {spec['namespace']} {'; '.join(past[-1].differences(spec))}"
        else:
            first = [c for c in status.get("changes", ())[:1] if c["namespace"] == spec.get("namespace")]
            fitting = [version for version in visible for change in first if _awaits(version, change)]
        if fitting:
            self._told_of = fitting[0].revision
        return None


def _awaits(version, change):
    return version.metadata is UNSEEN or version.value(f"{change['field']}s", change["key"]) == change.get(
        "old"
    )


def _names(fields):
    return (name.removeprefix("f:") for name in fields if name != ".")

"""Text in a fleet file that is ignored, but may have been meant to declare keys or to place them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from fleetns._bundle.report import Report, Value
from fleetns._config.fleet import Criteria
from fleetns._config.schema import Document, FieldPath, Model, field_name, plain_names
from fleetns._config.syntax import Fault, closest
from fleetns._config.yaml import Documents, Items, Map, fold, line_of
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import PREFIX

CRITERIA = ("clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector")
WRITTEN_TWICE = Fault("this is written twice, and only the last counts", "Keep one.")

_LATER_DOCUMENT = Fault("only the first document of a fleet file is read", "Remove the --- above this line.")
_MAPS = ("namespaceLabels", "namespaceAnnotations")
_NAMESPACES = ("namespace", "defaultNamespace")
_DESTINATIONS = (*_NAMESPACES, "serviceAccount")
_LISTS = ("targets", "overrideTargets", "targetCustomizations", "targetRestrictions")
_SWITCHES = ("keepResources", "paused", "doNotDeploy", "targetCustomizationMode")
USED = {name.lower(): name for name in (*_MAPS, *_DESTINATIONS, *_LISTS, *_SWITCHES, *CRITERIA)}
_FLEETS_OWN = frozenset(
    {"name", "labels", "annotations", "helm", "kustomize", "yaml", "diff", "dependson", "ignore", "resources"}
    | {"createnamespace", "deletenamespace", "correctdrift", "rolloutstrategy", "imagescans", "overwrites"}
    | {"forcesyncgeneration", "deletecrdresources", "downstreamresources", "contentsid"}
    | {"allowedtargetnamespaceselector", "helmopoptions", "valueshash"}
)
FREE_FORM = ("values", "templatevalues", "matchlabels")
"""Any key may stand under these."""
_REWORDINGS = {
    "namespaceLabels": "(namespace|^ns).*lab|label.*(namespace|ns$)",
    "namespaceAnnotations": "(namespace|^ns).*ann?ot|annotations?.?(namespace|ns$)",
    "targetCustomizationMode": "customi[sz]ation.*mode",
    "targetCustomizations": "customi[sz]ation",
    "overrideTargets": "target.*override",
    "clusterGroupSelector": "^group.?selector",
    "clusterSelector": "^(target|label)?.?selector|^(cluster|match).?(label|expression)",
    "clusterName": "^clusters?$",
    "defaultNamespace": "^default.?ns$",
    "namespace": "^(target.?namespace|ns)$",
}
"""What people write from memory, which is too far from the name to pass for a typo."""


def check_later_documents(documents: Documents, report: Report) -> None:
    unrelated = None
    with suppress(FleetnsError):
        for later in documents:
            if not (later and isinstance(later, Map)):
                continue
            at = Value("", (), min(later.lines.values()))
            if any(map(_meant, later)):
                report.near_miss(at, _LATER_DOCUMENT)
                return
            unrelated = unrelated or at
    if unrelated:
        report.warn(unrelated, _LATER_DOCUMENT, Reason.IGNORED)


def check_sections(sections: Sequence[tuple[Document, type[Model]]], report: Report) -> None:
    """The sections are the top level and the entries of its lists, each with the model that reads it."""
    mappings = [(section, model) for section, model in sections if isinstance(section.value, Map)]
    if all(_is_plain(section.value, model) for section, model in mappings):
        return
    used = [value for section, _ in mappings for key, value in section.value.items() if key.lower() in USED]
    # An alias gives the very object of its anchor, which tells an anchor that is read from lost text.
    maps = [merged for each in used if isinstance(each, Map) for merged in _with_merged(each)]
    read = {*map(id, used), *(id(item) for each in maps for item in each.values())}
    for section, model in mappings:
        found = [*_repeats(section, model), *_strays(section, model, read, report)]
        if issubclass(model, Criteria) and not found and _is_for_no_cluster(section, model):
            found = [((), Fault("this entry matches no cluster", f"Give it one of {', '.join(CRITERIA)}."))]
        for path, fault in found:
            report.near_miss(_at(section, path), fault)


def ignored_namespaces(section: Document) -> Iterator[Value]:
    """The namespaces that a section names under a misspelt field, or under helm."""
    for key, value in section.value.items() if isinstance(section.value, Map) else ():
        if key.lower() == "helm" and isinstance(value, Map):
            for name, text in value.items():
                if isinstance(text, str) and USED.get(name.lower()) in _NAMESPACES:
                    yield _at(section, (key, name))._replace(text=str(text))
        elif isinstance(value, str) and key.lower() not in USED and _meant(key) in _NAMESPACES:
            yield _at(section, (key,))._replace(text=str(value))


def resembles_a_map(key: str) -> bool:
    """Whether a field of a section may have been meant as namespaceLabels or namespaceAnnotations."""
    return key.lower() not in _FLEETS_OWN and bool(closest(key, _MAPS) or _reworded(key) in _MAPS)


def _is_plain(fields: Map, model: type[Model]) -> bool:
    """Whether it is a top level in which each field is known, and written once."""
    return fields.keys() <= plain_names(model) and not (fields.repeated or issubclass(model, Criteria))


def _repeats(section: Document, model: type[Model]) -> Iterator[tuple[FieldPath, Fault]]:
    for path in section.repeated(model):
        if len(path) > 1 or str(path[0]).lower() in USED:
            yield path, WRITTEN_TWICE
    spellings: dict[str, str] = {}
    for key, value in section.value.items():
        # Mappings under two spellings of a name are merged, so they lose nothing.
        if key.lower() in USED and spellings.setdefault(key.lower(), key) != key and type(value) is not Map:
            yield (key,), WRITTEN_TWICE


def _strays(
    section: Document, model: type[Model], read: set[int], report: Report
) -> Iterator[tuple[FieldPath, Fault]]:
    unread = set()
    for stray in section.strays(model):
        if len(stray.path) > 1:
            yield (
                stray.path,
                Fault("unknown field, ignored", f"The fields here are {', '.join(stray.known)}."),
            )
        else:
            unread.add(stray.name)
    if not unread:
        return
    given = {USED.get(key): value for key, value in fold(section.value).items() if value is not None}
    above = None
    for key, value in section.value.items():
        name = key.lower()
        above = USED.get(name) if name in USED or name in _FLEETS_OWN else above
        if key not in unread:
            continue
        if name in USED:
            yield (key,), Fault("this is ignored here", "Check its indentation, or remove it.")
        elif name in _FLEETS_OWN:
            yield from _buried(value, (key,), set())
            if name == "helm" and isinstance(value, Map):
                yield from _helm_options(key, value, given)
        elif (meant := closest(key, USED.values())) in set(
            _DESTINATIONS
        ) - given.keys() and given.keys() & _MAPS:
            message = "unknown field; ignoring it would write the keys elsewhere, or as somebody else"
            report.error(_at(section, (key,)), Fault(message, f"Did you mean {meant}?"))
        elif remedy := _remedy(key, value, meant or _reworded(key), above):
            yield (key,), Fault("unknown field, ignored", remedy)
        else:
            yield from _buried(value, (key,), read)


def _remedy(key: str, value: Any, meant: str | None, above: str | None) -> str | None:
    """For an unknown field, unless it looks unrelated. `above` is the last known field before it."""
    if key.startswith(PREFIX):
        return "Indent it under namespaceLabels."
    is_scalar = isinstance(value, str | None)
    if is_scalar and "/" in key:
        return f"Indent it under {above if above in _MAPS else ' or '.join(_MAPS)}."
    if meant:
        return f"Did you mean {meant}?"
    return f"Indent it under {above}." if is_scalar and above in _MAPS else None


def _with_merged(fields: Map) -> Iterator[Map]:
    yield fields
    for source in fields.merged:
        yield from _with_merged(source)


def _buried(node: Any, path: FieldPath, read: set[int]) -> Iterator[tuple[FieldPath, Fault]]:
    """The maps, the lists of targets and Pod Security's keys, anywhere under a field that is not read."""
    if isinstance(node, Items):
        for index, item in enumerate(node):
            yield from _buried(item, (*path, index), read)
    elif isinstance(node, Map):
        for key, value in node.items():
            if id(value) in read or key.lower() in FREE_FORM:
                continue
            if key.startswith(PREFIX):
                message = f"keys under {field_name(path[:1])} do not go on the namespace"
                yield (*path, key), Fault(message, "Move this to namespaceLabels.")
            elif USED.get(key.lower()) in (*_MAPS, *_LISTS) and not isinstance(value, str):
                yield _too_deep((*path, key))
            else:
                yield from _buried(value, (*path, key), read)


def _helm_options(key: str, helm: Map, given: dict[str | None, Any]) -> Iterator[tuple[FieldPath, Fault]]:
    """The other used fields, right under helm. Elsewhere, Fleet has fields of its own by these names."""
    for name, value in helm.items():
        meant = USED.get(name.lower())
        is_redundant = value in (given.get(meant), given.get("defaultNamespace"))
        if meant in (*_DESTINATIONS, *_SWITCHES, *CRITERIA) and not is_redundant:
            yield _too_deep((key, name))


def _too_deep(path: FieldPath) -> tuple[FieldPath, Fault]:
    return path, Fault(f"this is ignored under {field_name(path[:1])}", "Indent it less.")


def _is_for_no_cluster(entry: Document, model: type[Model]) -> bool:
    given = {USED.get(key.lower()) for key, value in entry.value.items() if value not in (None, "")}
    return given.isdisjoint(CRITERIA) and (model is Criteria or not given.isdisjoint(_MAPS + _DESTINATIONS))


def _meant(key: str) -> str | None:
    return None if key.lower() in _FLEETS_OWN else closest(key, USED.values()) or _reworded(key)


def _reworded(key: str) -> str | None:
    return next((name for name, words in _REWORDINGS.items() if re.search(words, key[:100].lower())), None)


def _at(section: Document, path: FieldPath) -> Value:
    return Value("", section.path + path, line_of(section.value, path) or section.line)

"""Why keys that a fleet file has do not reach a namespace on this cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from fleetns._bundle import mismatches
from fleetns._bundle.fleetfile import BundleOptions, Customization, FleetFile
from fleetns._bundle.report import Report, Value
from fleetns._bundle.resolution import every_layer, has_keys, named_namespace, overlaid
from fleetns._bundle.targeting import Context, Match, is_mapped
from fleetns._config.fleet import Criteria
from fleetns._config.schema import field_name
from fleetns._config.syntax import Fault, listed, namespace_fault, shortened
from fleetns._model.keys import Field, Key
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason

_MOST_NAMESPACES = 100
_MOST_CUSTOMIZATIONS = 3
"""For one namespace. The rest share one note."""
_NAMESPACE_LINE = re.compile(rb"""^((?:default)?namespace)[ \t]*:[ \t]*["']?([\w.-]*)""", re.I | re.M)


class _Cause(NamedTuple):
    at: Value
    fault: Fault


def notes_on(file: FleetFile, matched: Match, context: Context, report: Report) -> tuple[Problem, ...]:
    """One for each cause and namespace. Of a file with errors too little is sure."""
    if report.failed or not has_keys(every_layer(file)):
        return ()
    names_two = file.ignored_namespaces or (file.options.namespace and file.options.default_namespace)
    if matched.is_targeted and not (file.customizations or names_two or context.target_namespace):
        return ()  # Most bundles: the keys have only one place to go.
    return tuple(
        Problem(
            message=fault.message,
            remedy=fault.remedy,
            reason=Reason.NO_MATCH,
            repo=report.repo,
            bundle=report.bundle,
            namespace=namespace,
            file=report.file,
            line=at.line or None,
        )
        for namespace, (at, fault) in _Placement(file, matched, context).causes()
    )


def meant_namespace(
    file: FleetFile, applied: Sequence[Customization], context: Context, content: bytes
) -> str | None:
    """Where a bundle that has no declaration would have its keys, as far as its file can be made out."""
    if context.target_namespace:
        return context.target_namespace
    if named := named_namespace([file.options, *(each.options for each in applied)]):
        name = named.text
    elif lines := {field.lower(): text.decode() for field, text in _NAMESPACE_LINE.findall(content)}:
        name = lines.get(b"namespace") or lines.get(b"defaultnamespace") or ""
    elif file.ignored_namespaces:
        name = file.ignored_namespaces[0].text
    else:
        name = "default" if has_keys(every_layer(file)) else ""
    return None if namespace_fault(name) else name


class _Placement:
    """Where the keys go here, and where each customization that does not apply would have sent them."""

    def __init__(self, file: FleetFile, matched: Match, context: Context) -> None:
        self._is_targeted, applied = matched
        self._file, self._applied, self._context = file, applied, context
        self._layers = [file.options, *(each.options for each in applied)]
        self._in_force = dict(zip(Field, overlaid(self._layers), strict=True))
        self._home = self._destination(self._layers)
        # Under FirstMatch, another customization would stand in place of the one that applies.
        self._base = self._layers if file.all_matches else self._layers[:1]
        deciding = [each for each in self._base if each.namespace][-1:]
        deciding = deciding or [each for each in self._base if each.default_namespace][-1:]
        self._unapplied: defaultdict[str, list[Customization]] = defaultdict(list, {self._home: []})
        self._outranked: dict[str, tuple[Value, list[BundleOptions]]] = {}
        for layer in self._layers:
            self._note_outranked(layer, self._layers, self._home)
        used = set(map(id, applied))
        for each in file.customizations:
            if id(each) not in used and not each.do_not_deploy:
                layers = [*deciding, each.options]
                destination = self._destination(layers)
                self._unapplied[destination].append(each)
                self._note_outranked(each.options, layers, destination)
        for value in file.ignored_namespaces:
            if value.text != self._home:
                self._outranked.setdefault(value.text, (value, self._layers))

    def causes(self) -> Iterator[tuple[str, _Cause]]:
        exclusion = self._exclusion()
        for namespace in islice({**self._unapplied, **self._outranked}, _MOST_NAMESPACES):
            if namespace_fault(namespace):
                continue
            if exclusion:
                found = self._excluded(namespace, exclusion)
            else:
                found = chain(self._sent_elsewhere(namespace), self._passed_over(namespace))
            yield from ((namespace, cause) for cause in found)

    def _destination(self, layers: Sequence[BundleOptions]) -> str:
        named = named_namespace(layers)
        return self._context.target_namespace or (named.text if named else "default")

    def _note_outranked(self, layer: BundleOptions, layers: list[BundleOptions], destination: str) -> None:
        for value in (layer.namespace, layer.default_namespace):
            if value and value.text not in (destination, self._home):
                self._outranked.setdefault(value.text, (value, layers))

    def _exclusion(self) -> _Cause | None:
        """Why the whole bundle is not for this cluster, if it is not."""
        file, cluster = self._file, self._context.cluster
        if self._is_targeted:
            for each in self._applied:
                if each.do_not_deploy:
                    remedy = "If it is meant for this cluster, narrow that customization."
                    return _Cause(each.at, Fault(f"{_title(each)} matches, and has doNotDeploy", remedy))
            return None
        at, kind = (
            next(value for each in every_layer(file) for _, value in _entries(each)),
            self._context.kind,
        )
        own = [each.criteria for each in file.customizations]
        if not is_mapped(file, self._context):
            message = (
                "it is from another namespace than the Cluster, and no BundleNamespaceMapping selects it"
            )
            return _Cause(at, Fault(message, "Give the bundle the labels that a bundleSelector wants."))
        missed: Sequence[Criteria]
        if file.override_targets is None:
            missed, message = self._context.targets, "the GitRepo's targets do not match"
        elif file.restrictions and not file.override_targets and any(map(cluster.meets, own)):
            message = "its targetRestrictions leave out the targets that match"
            return _Cause(at, Fault(message, mismatches.remedy(cluster, file.restrictions)))
        elif kind == "Bundle" and not own:
            remedy = "Give it targets, such as `- clusterSelector: {}` for every cluster."
            return _Cause(at, Fault("a Bundle with no targets is for no cluster", remedy))
        elif kind != "GitRepo":
            missed, message = own, f"the {kind}'s targets do not match"
        elif file.override_targets or not file.customizations:
            at, missed, message = file.overrides_at, file.override_targets, "its overrideTargets do not match"
        else:
            at, missed = file.overrides_at, own
            message = "overrideTargets is empty, and no customization matches"
        why = mismatches.of_targets(cluster, missed)
        return _Cause(at, Fault(f"{message}: {why}", mismatches.remedy(cluster, missed)))

    def _excluded(self, namespace: str, exclusion: _Cause) -> Iterator[_Cause]:
        at, (why, remedy) = exclusion
        if keys := _named(_keys([*self._layers, *(each.options for each in self._unapplied[namespace])])):
            yield _Cause(at, Fault(f"the bundle ({keys}) is not for this cluster: {why}", remedy))

    def _sent_elsewhere(self, namespace: str) -> Iterator[_Cause]:
        if namespace not in self._outranked:
            return
        at, layers = self._outranked[namespace]
        winner = named_namespace(layers)
        if self._context.target_namespace:
            why = "the GitRepo's targetNamespace takes precedence"
            remedy = "If they are meant for this namespace, change or remove spec.targetNamespace."
        elif winner is None or at in self._file.ignored_namespaces:
            why = f"{shortened(field_name(at.path))} is ignored"
            remedy = "Write it as namespace or defaultNamespace, at the top level or in a customization."
        else:
            owners = (each for each in self._applied if each.at.path == winner.path[:-1])
            above = f"on line {winner.line}" if winner.line else "in the spec"
            where = next((f"in {_title(each)}" for each in owners), above)
            why = f"{winner.path[-1]} {where} takes precedence"
            remedy = "If they are meant for this namespace, change or remove that field."
        if keys := _named(_keys([layers[-1], *self._layers])):
            destination = shortened(self._destination(layers))
            yield _Cause(at, Fault(f"the bundle's keys ({keys}) go to {destination}, because {why}", remedy))

    def _passed_over(self, namespace: str) -> Iterator[_Cause]:
        is_home, entries = namespace == self._home, self._unapplied[namespace]
        if is_home:
            entries = [each for each in entries if any(self._differing(each))]
            entries.sort(
                key=lambda each: all(k.name in self._in_force[k.field] for k in _keys([each.options]))
            )
        elif not has_keys(self._base):
            entries = [each for each in entries if has_keys([each.options])]

        def lost(some: Sequence[Customization]) -> str:
            if is_home:
                return _named(key for each in some for key in self._differing(each))
            return _named(_keys([*(each.options for each in some), *self._base]))

        cluster = self._context.cluster
        for each in entries[:_MOST_CUSTOMIZATIONS]:
            subject = f"{_title(each)} ({lost([each])}){'' if is_home else ', which names this namespace,'}"
            if cluster.meets(each.criteria) and not self._applied:
                message = f"{subject} matches, but targetRestrictions leave this cluster out"
                remedy = "Correct or remove those."
            elif cluster.meets(each.criteria):
                message = f"{subject} matches, but {shortened(self._applied[0].name)} matches first"
                remedy = "Move it above that one."
                if self._file.override_targets != ():
                    remedy = "Move it above that one, or set targetCustomizationMode: AllMatches."
            else:
                message = f"{subject} does not match: {mismatches.of_criteria(cluster, each.criteria)}"
                remedy = mismatches.remedy(cluster, [each.criteria])
            yield _Cause(each.at, Fault(message, remedy))
        if rest := entries[_MOST_CUSTOMIZATIONS:]:
            more = "1 more customization" if len(rest) == 1 else f"{len(rest):,} more customizations"
            message = f"{more} ({lost(rest)}) {'does' if len(rest) == 1 else 'do'} not apply here"
            yield _Cause(rest[0].at, Fault(message, mismatches.remedy(cluster, [e.criteria for e in rest])))

    def _differing(self, customization: Customization) -> Iterator[Key]:
        for key, value in _entries(customization.options):
            in_force = self._in_force[key.field].get(key.name)
            if in_force is None or in_force.text != value.text:
                yield key


def _title(customization: Customization) -> str:
    return f"the customization {shortened(customization.name)}"


def _entries(layer: BundleOptions) -> Iterator[tuple[Key, Value]]:
    yield from ((Key(Field.LABEL, name), value) for name, value in layer.labels.items())
    yield from ((Key(Field.ANNOTATION, name), value) for name, value in layer.annotations.items())


def _keys(layers: Iterable[BundleOptions]) -> Iterator[Key]:
    return (key for layer in layers for key, _ in _entries(layer))


def _named(keys: Iterable[Key]) -> str:
    return listed(map(str, keys))

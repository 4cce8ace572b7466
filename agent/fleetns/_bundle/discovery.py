"""Finds the directories that are bundles, as Fleet does, without listing one that has not changed."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from fleetns._bundle.files import FLEET_FILES, ROOT, Files, Limit, LimitError, Place, join, leads_outside
from fleetns._bundle.resources import has_resources
from fleetns._config.fleet import BundlePath
from fleetns._config.syntax import quoted
from fleetns._model import globs
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.tree import Entry, Kind

MAX_DEPTH = 100

_NEARLY_A_FLEET_FILE = re.compile(r"\s*\.?fleet\.(ya?ml|yam|ymal)(\.txt)?\s*", re.IGNORECASE)


class Candidate(NamedTuple):
    path: str
    """As the GitRepo reaches it, perhaps through symlinks. The bundle's name comes from this."""
    directory: Place
    file: str | None = None
    """Its fleet file, relative to the directory."""
    is_options: bool = False
    """Whether a `spec.bundles` entry named that file."""
    is_direct: bool = True
    """Whether the file is a regular one in the directory, whose digest then covers it."""
    is_alone: bool = False
    """Whether the directory is known to hold nothing else."""


CandidateKey = tuple[str, str | None]
"""Its path, and the options file if it has one."""


class Folder(NamedTuple):
    """What a walk found in and below one directory."""

    directory: Place
    candidates: tuple[Candidate, ...] = ()
    submodules: tuple[str, ...] = ()
    has_loose_yaml: bool = False
    """Whether it leads to a YAML file that is not under a fleet file."""
    children: Mapping[str, "Folder"] = MappingProxyType({})
    is_whole: bool = True
    misnamed: tuple[str, ...] = ()


class _Match(NamedTuple):
    path: str
    place: Place
    is_link: bool = False


class _Alike(NamedTuple):
    """Directories with the same content, by the first of them."""

    place: Place
    earlier: Folder | None = None
    number: int = 1


class Discovery:
    def __init__(self, files: Files, earlier: Mapping[str, Folder]) -> None:
        self._files = files
        self._earlier = earlier
        self.folders: dict[str, Folder] = {}
        """By the path that a pattern matched, for the next discovery."""
        self.candidates: dict[CandidateKey, Candidate] = {}
        self.submodules: list[str] = []
        """By the path that the GitRepo reaches them by."""
        self.misnamed: list[str] = []
        """Files that were probably meant as the fleet file of a directory that has none."""
        self.warnings: list[Problem] = []
        self.errors: list[Problem] = []

    def search(self, pattern: str) -> None:
        """Adds the bundles in and below the directories that an entry of `spec.paths` matches."""
        unread = len(self.errors) + len(self.submodules)
        matches = self._glob(pattern)
        if not matches and len(self.errors) + len(self.submodules) == unread:
            remedy = (
                "Remove the final slash: with it, Fleet matches nothing." if pattern.endswith("/") else ""
            )
            message = f"the path {quoted(pattern)} matches no directory"
            self.warnings.append(Problem(message=message, remedy=remedy, reason=Reason.NO_MATCH))
        self._take_census([_Alike(place, self._known(path)) for path, place, _ in matches])
        for path, place, is_link in matches:
            self.folders[path] = folder = self._walk(path, place, self._known(path))
            found = folder.candidates
            if is_link and not pattern.endswith("/"):
                # Go's walk takes a symlink for a leaf, even the one that it starts at.
                self.warnings += (_behind_link(each) for each in found if each.path != path)
                found = tuple(each for each in found if each.path == path)
            self._add(found)
            self.submodules += folder.submodules
            self.misnamed += folder.misnamed
            if folder.has_loose_yaml:
                self._add_if_it_has_resources(Candidate(path, place))

    def take(self, bundle: BundlePath) -> None:
        """Adds the one bundle that an entry of `spec.bundles` names."""
        path = globs.clean(bundle.base)
        try:
            place = self._files.find(".", path)
            if place is None or place.entry.kind is not Kind.DIRECTORY:
                message, remedy = "this is not a directory of the repository", "Correct it or remove it."
                raise FleetnsError(Problem(message=message, remedy=remedy, file=path, field="spec.bundles"))
            if bundle.options:
                options = globs.clean(bundle.options)
                self._add([Candidate(path, place, options, is_options=True, is_direct=False)])
            elif candidate := _own_candidate(path, place, entries := self._files.entries(place.path)):
                self._add([candidate])
            else:
                self.misnamed += _misnamed(path, entries)
                self._add_if_it_has_resources(Candidate(path, place))
        except FleetnsError as error:
            self.errors += error.problems

    def _known(self, path: str) -> Folder | None:
        return self.folders.get(path) or self._earlier.get(path)

    def _take_census(self, level: list[_Alike]) -> None:
        """Refuses a walk that would pass a limit. Level by level, most directories are counted unlisted."""
        directories, names, bundles = len(level), 0, 0
        while level:
            below = []
            for place, earlier, number in _distinct(level):
                entries = self._files.peek(place.path) if place.path.count("/") < MAX_DEPTH else {}
                for name, entry in entries.items():
                    if entry.kind is Kind.DIRECTORY:
                        known = earlier.children.get(name) if earlier else None
                        below.append(_Alike(Place(join(place.path, name), entry), known, number))
                        directories += number
                names += number * len(entries)
                bundles += number * ("fleet.yaml" in entries)
                self._files.foresee(Limit.DIRECTORIES, directories)
                self._files.foresee(Limit.ENTRIES, names)
                self._files.foresee(Limit.BUNDLES, bundles)
            level = below

    def _add(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            self.candidates[candidate.path, candidate.file if candidate.is_options else None] = candidate
        if len(self.candidates) > Limit.BUNDLES.value[0]:
            raise LimitError(Limit.BUNDLES)

    def _add_if_it_has_resources(self, candidate: Candidate) -> None:
        try:
            if has_resources(self._files, candidate.directory.path, frozenset()):
                self._add([candidate])
        except FleetnsError as error:
            self.errors += error.problems

    def _glob(self, pattern: str) -> list[_Match]:
        cleaned = globs.clean(pattern)
        if not globs.is_well_formed(cleaned):
            self.errors.append(malformed(pattern, "spec.paths"))
            return []
        if cleaned.partition("/")[0] == "..":
            self.errors.append(replace(leads_outside(pattern).problems[0], field="spec.paths"))
            return []
        # Go's Glob ends these on an empty pattern, which no name matches.
        if not pattern.lstrip("/") or (pattern.endswith("/") and not globs.is_literal(pattern)):
            return []
        matches = [_Match(".", ROOT)]
        for segment in cleaned.split("/") if cleaned != "." else ():
            if not globs.is_literal(segment):
                self._foresee_step(matches, segment)
            matches = [match for path, place, _ in matches for match in self._step(path, place, segment)]
        return matches

    def _foresee_step(self, matches: list[_Match], segment: str) -> None:
        visits = 0
        for place, _, number in _distinct(_Alike(each.place) for each in matches):
            entries = self._files.peek(place.path).items()
            matched = sum(e.kind is not Kind.FILE and globs.matches(segment, name) for name, e in entries)
            visits += number * (1 + matched)
            self._files.foresee(Limit.DIRECTORIES, visits)

    def _step(self, path: str, directory: Place, segment: str) -> list[_Match]:
        """The subdirectories that one segment of a pattern matches, symlinks to directories included."""
        try:
            children: Mapping[str, Entry | None] = (
                {segment: None} if globs.is_literal(segment) else self._files.entries(directory.path)
            )
        except FleetnsError as error:
            self.errors += error.problems
            return []
        matches = []
        for name in sorted(children):
            entry = children[name]
            if (entry and entry.kind is Kind.FILE) or not globs.matches(segment, name):
                continue
            self._files.visit(join(path, name))
            place = self._enter(directory, name, entry)
            if place and place.entry.kind is Kind.SUBMODULE:
                self.submodules.append(join(path, name))
            elif place and place.entry.kind is Kind.DIRECTORY:
                matches.append(_Match(join(path, name), place, place.path != join(directory.path, name)))
        return matches

    def _enter(self, directory: Place, name: str, entry: Entry | None) -> Place | None:
        path = join(directory.path, name)
        try:
            if entry is None or entry.kind is Kind.SYMLINK:
                place = self._files.find(directory.path, name)
            else:
                place = Place(path, entry)
        except FleetnsError as error:
            self.errors += error.problems
            return None
        if place is None and entry is not None:
            message = "this symlink leads nowhere, so it is skipped"
            self.warnings.append(Problem(message=message, reason=Reason.NO_MATCH, file=path))
        return place

    def _walk(self, path: str, place: Place, earlier: Folder | None) -> Folder:
        if earlier and _is_current(earlier, place):
            return earlier
        try:
            if place.path.count("/") >= MAX_DEPTH:
                self._files.visit(path)
                message = f"directories are nested more than {MAX_DEPTH} levels deep"
                raise FleetnsError(Problem(message=message, remedy="Flatten them.", file=path))
            entries = self._files.entries(place.path)
        except FleetnsError as error:
            self.errors += error.problems
            return Folder(place, is_whole=False)
        own = _own_candidate(path, place, entries)
        if own and own.is_alone and own.is_direct:
            return Folder(place, (own,))
        candidates = [own] if own else []
        submodules: list[str] = []
        misnamed = [] if own else _misnamed(path, entries)
        children = {}
        has_yaml = False
        for name, entry in sorted(entries.items()):
            if entry.kind is Kind.DIRECTORY:
                below = Place(join(place.path, name), entry)
                child_path = below.path if path == place.path else join(path, name)
                child = self._walk(child_path, below, earlier.children.get(name) if earlier else None)
                children[name] = child
                candidates += child.candidates
                submodules += child.submodules
                misnamed += child.misnamed
                has_yaml |= child.has_loose_yaml
            elif entry.kind is Kind.SUBMODULE:
                self._files.visit(join(path, name))
                submodules.append(join(path, name))
            else:
                has_yaml |= posixpath.splitext(name)[1] in (".yaml", ".yml")
        is_whole = all(child.is_whole for child in children.values())
        folder = Folder(
            place,
            tuple(candidates),
            tuple(submodules),
            has_yaml and not own,
            is_whole=is_whole,
            misnamed=tuple(misnamed),
        )
        # Walking the inside of one changed bundle again costs less than remembering that of all.
        return folder if not children or candidates == [own] else folder._replace(children=children)


def _is_current(earlier: Folder, place: Place) -> bool:
    return earlier.is_whole and place.entry.digest is not None and earlier.directory == place


def _distinct(level: Iterable[_Alike]) -> Iterable[_Alike]:
    """Those that a walk would list."""
    found: dict[str, _Alike] = {}
    for each in level:
        if not (each.earlier and _is_current(each.earlier, each.place)):
            first = found.get(key := each.place.entry.digest or each.place.path)
            found[key] = _Alike(first.place, first.earlier, first.number + each.number) if first else each
    return found.values()


def malformed(pattern: str, field: str) -> Problem:
    remedy = "Close each [ with a ], and put a backslash before one that is part of a name."
    return Problem(message=f"{quoted(pattern)} is not a valid pattern", remedy=remedy, field=field)


def _own_candidate(path: str, place: Place, entries: Mapping[str, Entry]) -> Candidate | None:
    for name in FLEET_FILES:
        if entry := entries.get(name):
            return Candidate(path, place, name, is_direct=entry.kind is Kind.FILE, is_alone=len(entries) == 1)
    return None


def _misnamed(path: str, entries: Mapping[str, Entry]) -> list[str]:
    names = filter(_NEARLY_A_FLEET_FILE.fullmatch, entries)
    return [join(path, name) for name in names if entries[name].kind is not Kind.DIRECTORY][:1]


def misnamed_file(path: str) -> Problem:
    message = "this is ignored, as in Fleet, because a fleet file is named exactly fleet.yaml or fleet.yml"
    return Problem(message=message, remedy="Rename it to fleet.yaml.", reason=Reason.IGNORED, file=path)


def _behind_link(candidate: Candidate) -> Problem:
    return Problem(
        message="this bundle is left out, as in Fleet, because it is nested below a symlink",
        remedy="Add a path that matches it.",
        reason=Reason.IGNORED,
        file=candidate.path,
    )


def unread_submodule(path: str) -> Problem:
    return Problem(
        message="submodules are not read, so any bundle in this one is left out",
        remedy="Give its repository as a GitRepo of its own.",
        reason=Reason.SUBMODULE,
        file=path,
    )

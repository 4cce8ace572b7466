"""Reads configuration files, and the admission files that Settings points to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fleetns._config.admission import (
    POD_SECURITY,
    AdmissionConfiguration,
    PluginEntry,
    cluster_admission,
    is_bare,
    pod_security_entry,
)
from fleetns._config.configuration import Configuration, identity
from fleetns._config.fleet import GitRepo, Namespace, Resource
from fleetns._config.kinds import kind_of, objects_in, parse_resource
from fleetns._config.schema import Document
from fleetns._config.settings import parse_settings
from fleetns._config.syntax import Fault, closest
from fleetns._config.unread import holds_of_file
from fleetns._config.yaml import Documents, line_of
from fleetns._model.holds import Hold
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._sources.storage import Disk
from fleetns._sources.usedparts import OBJECT

MAX_FILE_BYTES = 16 * 1024 * 1024

_SUFFIXES = (".yaml", ".yml", ".json")
_DISK = Disk()

AdmissionReader = Callable[[Path], tuple[PluginEntry, ...]]


def load_configuration(paths: Sequence[Path], read_admission: AdmissionReader | None = None) -> Configuration:
    """Raises `FleetnsError` with every problem in every file.

    `read_admission` stands in for `load_admission_file`, where that file is elsewhere or not to be judged.
    """
    return ConfigurationFiles(paths, read_admission=read_admission).configuration()


def load_admission_file(path: Path, disk: Disk = _DISK) -> tuple[PluginEntry, ...]:
    """Every plugin entry. Raises for the file itself; each entry carries its own problems."""
    document = _first_document(path, disk)
    if is_bare(document):
        line = line_of(document.value, ())
        bare = PluginEntry(name=POD_SECURITY, position=None, file=path, line=line, configuration=document)
        return (_completed(bare, disk),)
    entries = []
    for position, plugin in enumerate(document.strictly(AdmissionConfiguration).plugins):
        line = line_of(document.value, ("plugins", position))
        entry = PluginEntry(name=plugin.name, position=position, file=path, line=line)
        if plugin.configuration is not None:
            inline = Document(plugin.configuration, str(path), ("plugins", position, "configuration"))
            entry = replace(entry, configuration=inline)
        elif plugin.path:
            entry = replace(entry, configuration_file=path.parent / plugin.path)
        entries.append(_completed(entry, disk))
    return tuple(entries)


def _completed(entry: PluginEntry, disk: Disk) -> PluginEntry:
    """With its file read and, if it is Pod Security's, its configuration checked."""
    try:
        if entry.configuration_file:
            entry = replace(entry, configuration=_first_document(entry.configuration_file, disk))
        if entry.name == POD_SECURITY:
            cluster_admission(entry)
    except FleetnsError as error:
        return replace(entry, problems=error.problems)
    return entry


def _first_document(path: Path, disk: Disk) -> Document:
    return Document(next(Documents(_read(path, disk), str(path)), None), str(path))


def _read(path: Path, disk: Disk) -> bytes:
    with _reading(path):
        content = disk.read(path, MAX_FILE_BYTES)
    if len(content) > MAX_FILE_BYTES:
        message = f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB"
        raise FleetnsError(Problem(message=message, remedy="Split it.", file=str(path)))
    return content


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        message, remedy = f"cannot be read: {cause.lower()}", "Check the path and its permissions."
        problem = Problem(message=message, remedy=remedy, reason=Reason.UNREADABLE, file=str(path))
        raise FleetnsError(problem) from error


class _Object(NamedTuple):
    resource: Resource | None
    """None for Settings."""
    document: Document

    @property
    def file(self) -> Path:
        return Path(self.document.file or "")


class Clash(NamedTuple):
    """Two objects that one configuration cannot both have."""

    what: str
    first: Path
    second: Path
    problem: Problem


class ConfigurationFiles:
    """All that some paths hold, which a preview may take for the configurations of several sites."""

    def __init__(
        self, paths: Sequence[Path], disk: Disk = _DISK, read_admission: AdmissionReader | None = None
    ) -> None:
        self._disk = disk
        self._read_admission = read_admission or partial(load_admission_file, disk=disk)
        self._objects: list[_Object] = []
        self._namespaces: list[tuple[Namespace, Path]] = []
        self._files: list[Path] = []
        self._digest = 0
        self._seen: set[Hashable] = set()
        self._holds: list[Hold] = []
        self._warnings: list[Problem] = []
        self._errors: list[Problem] = []
        for path in paths:
            self._add(path, named=True)

    @property
    def with_git_repos(self) -> list[Path]:
        return [each.file for each in self._objects if isinstance(each.resource, GitRepo)]

    def clashes(self, keeps: Callable[[Path], bool] = lambda _: True) -> list[Clash]:
        return list(_clashes([each for each in self._objects if keeps(each.file)]))

    def configuration(self, keeps: Callable[[Path], bool] = lambda _: True) -> Configuration:
        """That of some of the files. Raises `FleetnsError` with every problem."""
        objects = [each for each in self._objects if keeps(each.file)]
        errors = [*self._errors, *(each.problem for each in _clashes(objects))]
        configuration = Configuration()
        if settings := next((each.document for each in objects if each.resource is None), None):
            with _collecting(errors):
                configuration = self._with_settings(settings)
        if errors:
            raise FleetnsError(*errors)
        resources = {identity(each.resource): each.resource for each in objects if each.resource}
        return replace(
            configuration.holding(list(resources.values())),
            namespaces=tuple(namespace for namespace, file in self._namespaces if keeps(file)),
            digest=self._digest,
            holds=tuple(self._holds),
            warnings=(*self._warnings, *configuration.warnings),
            files=tuple(dict.fromkeys((*self._files, *configuration.files))),
        )

    def _add(self, path: Path, *, named: bool) -> None:
        with _collecting(self._errors), _reading(path):
            is_directory = self._disk.is_directory(path)
            if not (named or is_directory or path.suffix.lower() in _SUFFIXES):
                return
            if (found := self._disk.identity(path)) in self._seen:
                return
            self._seen.add(found)
            if is_directory:
                # A mounted ConfigMap keeps its real files under `..data`, and links to them.
                for child in self._disk.children(path):
                    if not child.name.startswith("."):
                        self._add(child, named=False)
            elif named or self._disk.is_file(path):
                self._add_file(path, named=named)

    def _add_file(self, path: Path, *, named: bool) -> None:
        self._files.append(path)
        kinds, content = [], _read(path, self._disk)
        self._digest = hash((self._digest, content))
        values = [value for value in Documents(content, str(path), part=OBJECT) if value is not None]
        if not values and (named or not content.strip()):
            remedy = "If an export wrote it, check that the export worked. Otherwise remove it."
            raise FleetnsError(Problem(message="the file is empty", remedy=remedy, file=str(path)))
        for document in (each for value in values for each in objects_in(Document(value, str(path)))):
            with _collecting(self._errors):
                kinds.append(kind := kind_of(document, self._warnings))
                if kind == "Settings":
                    self._objects.append(_Object(None, document))
                elif kind == "Namespace":
                    with suppress(FleetnsError):
                        self._namespaces.append((document.parse(Namespace), path))
                elif kind:
                    self._objects.append(_Object(parse_resource(kind, document, self._warnings), document))
                self._holds += holds_of_file(kind, document)
        if named and not any(kinds):
            message = "the file holds no GitRepo, Settings or other kind that fleetns reads"
            self._warnings.append(Problem(message=message, reason=Reason.IGNORED, file=str(path)))

    def _with_settings(self, document: Document) -> Configuration:
        settings = parse_settings(document)
        configuration, admission = Configuration(), None
        if name := settings.spec.pod_security.admission_configuration:
            path = Path(document.file or "").parent / name
            entries = self._read_admission(path)
            admission = cluster_admission(pod_security_entry(entries))
            files = (e.configuration_file for e in entries if e.configuration_file and e.configuration)
            configuration = Configuration(files=(path, *files), warnings=_if_missing(entries, path))
        return replace(
            configuration,
            has_settings=True,
            create_namespaces=settings.spec.create_namespaces,
            pod_security=settings.pod_security(admission),
            pins=settings.pins,
        )


def _clashes(objects: Sequence[_Object]) -> Iterator[Clash]:
    """One for each object that differs from an earlier one of its name. There can be only one Settings."""
    earlier = defaultdict[object, list[_Object]](list)
    for each in objects:
        resource = each.resource
        namesakes = earlier[resource and identity(resource)]
        if first := next((e for e in namesakes if resource is None or e.resource != resource), None):
            what = f"{resource.kind} {resource.metadata.name!r}" if resource else "Settings"
            place = first.document.problem(("kind",), Fault("")).place
            fault = Fault(f"{what} is also given at {place}", "Keep one.")
            yield Clash(what, first.file, each.file, each.document.problem(("kind",), fault))
        namesakes.append(each)


def _if_missing(entries: Sequence[PluginEntry], path: Path) -> tuple[Problem, ...]:
    if pod_security_entry(entries):
        return ()
    slip = closest(POD_SECURITY, (each.name for each in entries))
    message = "no plugin is named PodSecurity, so Kubernetes' built-in defaults apply"
    remedy = f"Is {slip!r} meant to be it?" if slip else ""
    return (Problem(message=message, remedy=remedy, file=str(path), field="plugins"),)


@contextmanager
def _collecting(errors: list[Problem]) -> Iterator[None]:
    try:
        yield
    except FleetnsError as error:
        errors += error.problems

"""Reads configuration files, and the admission files that Settings points to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from fleetns._config.admission import (
    POD_SECURITY,
    AdmissionConfiguration,
    PluginEntry,
    cluster_admission,
    is_bare,
    pod_security_entry,
)
from fleetns._config.configuration import Configuration, Identity, identity
from fleetns._config.fleet import Namespace, Resource
from fleetns._config.kinds import kind_of, objects_in, parse_resource
from fleetns._config.schema import Document
from fleetns._config.settings import parse_settings
from fleetns._config.syntax import Fault, closest
from fleetns._config.unread import holds_of_file
from fleetns._config.yaml import Documents, line_of
from fleetns._model.holds import Hold
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

MAX_FILE_BYTES = 16 * 1024 * 1024

_SUFFIXES = (".yaml", ".yml", ".json")


AdmissionReader = Callable[[Path], tuple[PluginEntry, ...]]


def load_configuration(paths: Sequence[Path], read_admission: AdmissionReader | None = None) -> Configuration:
    """Raises `FleetnsError` with every problem in every file.

    `read_admission` stands in for `load_admission_file`, where that file is elsewhere or not to be judged.
    """
    loader = _Loader(read_admission or load_admission_file)
    for path in paths:
        loader.add(path)
    return loader.finish()


def load_admission_file(path: Path) -> tuple[PluginEntry, ...]:
    """Every plugin entry. Raises for the file itself; each entry carries its own problems."""
    document = _first_document(path)
    if is_bare(document):
        line = line_of(document.value, ())
        bare = PluginEntry(name=POD_SECURITY, position=None, file=path, line=line, configuration=document)
        return (_completed(bare),)
    entries = []
    for position, plugin in enumerate(document.strictly(AdmissionConfiguration).plugins):
        line = line_of(document.value, ("plugins", position))
        entry = PluginEntry(name=plugin.name, position=position, file=path, line=line)
        if plugin.configuration is not None:
            inline = Document(plugin.configuration, str(path), ("plugins", position, "configuration"))
            entry = replace(entry, configuration=inline)
        elif plugin.path:
            entry = replace(entry, configuration_file=path.parent / plugin.path)
        entries.append(_completed(entry))
    return tuple(entries)


def _completed(entry: PluginEntry) -> PluginEntry:
    """With its file read and, if it is Pod Security's, its configuration checked."""
    try:
        if entry.configuration_file:
            entry = replace(entry, configuration=_first_document(entry.configuration_file))
        if entry.name == POD_SECURITY:
            cluster_admission(entry)
    except FleetnsError as error:
        return replace(entry, problems=error.problems)
    return entry


def _first_document(path: Path) -> Document:
    return Document(next(Documents(_read(path), str(path)), None), str(path))


def _read(path: Path) -> bytes:
    with _reading(path), path.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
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


class _Loader:
    def __init__(self, read_admission: AdmissionReader) -> None:
        self._read_admission = read_admission
        self._resources: dict[Identity, tuple[Resource, Document]] = {}
        self._settings: list[Document] = []
        self._namespaces: list[Namespace] = []
        self._files: list[Path] = []
        self._digest = 0
        self._seen: set[tuple[int, int]] = set()
        self._holds: list[Hold] = []
        self._warnings: list[Problem] = []
        self._errors: list[Problem] = []

    def add(self, path: Path, *, named: bool = True) -> None:
        with self._collecting(), _reading(path):
            is_directory = path.is_dir()
            if not (named or is_directory or path.suffix.lower() in _SUFFIXES):
                return
            status = path.stat()
            if (status.st_dev, status.st_ino) in self._seen:
                return
            self._seen.add((status.st_dev, status.st_ino))
            if is_directory:
                # A mounted ConfigMap keeps its real files under `..data`, and links to them.
                for child in sorted(path.iterdir()):
                    if not child.name.startswith("."):
                        self.add(child, named=False)
            elif named or path.is_file():
                self._add_file(path, named=named)

    def finish(self) -> Configuration:
        configuration = Configuration()
        for document in self._settings[:1]:
            with self._collecting():
                configuration = self._apply_settings(document)
        for document in self._settings[1:]:
            self._refuse_second("Settings", document, self._settings[0])
        if self._errors:
            raise FleetnsError(*self._errors)
        configuration = configuration.holding([resource for resource, _ in self._resources.values()])
        return replace(
            configuration,
            namespaces=tuple(self._namespaces),
            digest=self._digest,
            holds=tuple(self._holds),
            warnings=tuple(self._warnings),
            files=tuple(dict.fromkeys(self._files)),
        )

    def _add_file(self, path: Path, *, named: bool) -> None:
        self._files.append(path)
        kinds, content = [], _read(path)
        self._digest = hash((self._digest, content))
        values = [value for value in Documents(content, str(path)) if value is not None]
        if not values and (named or not content.strip()):
            remedy = "If an export wrote it, check that the export worked. Otherwise remove it."
            raise FleetnsError(Problem(message="the file is empty", remedy=remedy, file=str(path)))
        for document in (each for value in values for each in objects_in(Document(value, str(path)))):
            with self._collecting():
                kinds.append(kind := kind_of(document, self._warnings))
                if kind == "Settings":
                    self._settings.append(document)
                elif kind == "Namespace":
                    with suppress(FleetnsError):
                        self._namespaces.append(document.parse(Namespace))
                elif kind:
                    self._add_resource(kind, document)
                self._holds += holds_of_file(kind, document)
        if named and not any(kinds):
            message = "the file holds no GitRepo, Settings or other kind that fleetns reads"
            self._warnings.append(Problem(message=message, reason=Reason.IGNORED, file=str(path)))

    def _add_resource(self, kind: str, document: Document) -> None:
        resource = parse_resource(kind, document, self._warnings)
        first, origin = self._resources.setdefault(identity(resource), (resource, document))
        if first != resource:
            self._refuse_second(f"{kind} {resource.metadata.name!r}", document, origin)

    def _refuse_second(self, what: str, second: Document, first: Document) -> None:
        place = first.problem(("kind",), Fault("")).place
        self._errors.append(second.problem(("kind",), Fault(f"{what} is also given at {place}", "Keep one.")))

    def _apply_settings(self, document: Document) -> Configuration:
        settings = parse_settings(document)
        admission = None
        if name := settings.spec.pod_security.admission_configuration:
            admission = cluster_admission(self._pod_security_entry(Path(document.file or "").parent / name))
        return Configuration(
            has_settings=True,
            create_namespaces=settings.spec.create_namespaces,
            pod_security=settings.pod_security(admission),
            pins=settings.pins,
        )

    def _pod_security_entry(self, path: Path) -> PluginEntry | None:
        entries = self._read_admission(path)
        self._files.append(path)
        self._files += (
            each.configuration_file for each in entries if each.configuration_file and each.configuration
        )
        entry = pod_security_entry(entries)
        if entry is None:
            slip = closest(POD_SECURITY, (each.name for each in entries))
            message = "no plugin is named PodSecurity, so Kubernetes' built-in defaults apply"
            remedy = f"Is {slip!r} meant to be it?" if slip else ""
            self._warnings.append(Problem(message=message, remedy=remedy, file=str(path), field="plugins"))
        return entry

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except FleetnsError as error:
            self._errors += error.problems

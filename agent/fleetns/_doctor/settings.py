"""Configuration, read without following Settings to an admission file that may be faulty or elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetns._config.admission import cluster_admission, pod_security_entry
from fleetns._config.configuration import Configuration
from fleetns._doctor.remarks import CannotCheckError
from fleetns._engine.options import StrPath
from fleetns._model.problems import FleetnsError, Problem
from fleetns._sources.configuration import _Loader, load_admission_file

CONFIG_MAP = "fleetns-config"


class _ShallowLoader(_Loader):
    admission_file: Path | None = None

    def _pod_security_entry(self, path: Path) -> None:
        self.admission_file = path


def named_admission_file(config: Sequence[StrPath]) -> Path | None:
    return _load(config)[1]


def installed_configuration(files: Mapping[str, str]) -> Configuration:
    """What the pod reads from the chart's ConfigMap, given its data."""
    with TemporaryDirectory(prefix="fleetns-") as scratch:
        for name, text in files.items():
            Path(scratch, Path(name).name).write_bytes(text.encode())
        try:
            configuration, named = _load([scratch])
            if named is None:
                return configuration
            admission = cluster_admission(pod_security_entry(load_admission_file(Path(scratch, named.name))))
        except FleetnsError as error:
            raise CannotCheckError(*(_in_config_map(problem) for problem in error.problems)) from error
    return replace(configuration, pod_security=replace(configuration.pod_security, admission=admission))


def _load(paths: Sequence[StrPath]) -> tuple[Configuration, Path | None]:
    loader = _ShallowLoader()
    for path in paths:
        loader.add(Path(path))
    return loader.finish(), loader.admission_file


def _in_config_map(problem: Problem) -> Problem:
    return replace(problem, file=f"ConfigMap {CONFIG_MAP}/{Path(problem.file or '').name}")

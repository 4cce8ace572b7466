"""Configuration, read without following Settings to an admission file that may be faulty or elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetns._config.admission import PluginEntry
from fleetns._config.configuration import Configuration
from fleetns._config.flags import StrPath
from fleetns._doctor.remarks import CannotCheckError
from fleetns._model.problems import FleetnsError, Problem
from fleetns._sources.configuration import load_admission_file, load_configuration

CONFIG_MAP = "fleetns-config"


def named_admission_file(config: Sequence[StrPath]) -> Path | None:
    named = []

    def note(path: Path) -> tuple[PluginEntry, ...]:
        named.append(path)
        return ()

    load_configuration([Path(path) for path in config], note)
    return named[0] if named else None


def installed_configuration(files: Mapping[str, str]) -> Configuration:
    """What the pod reads from the chart's ConfigMap, given its data."""
    with TemporaryDirectory(prefix="fleetns-") as scratch:
        for name, text in files.items():
            Path(scratch, Path(name).name).write_bytes(text.encode())
        try:
            return load_configuration(
                [Path(scratch)], lambda path: load_admission_file(Path(scratch, path.name))
            )
        except FleetnsError as error:
            raise CannotCheckError(*(_in_config_map(problem) for problem in error.problems)) from error


def _in_config_map(problem: Problem) -> Problem:
    return replace(problem, file=f"ConfigMap {CONFIG_MAP}/{Path(problem.file or '').name}")

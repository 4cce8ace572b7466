"""The parts of a configuration file that are read. Kinds share them, since `kind` may be written last."""

from functools import cache

from fleetns._bundle.usedparts import SECTION
from fleetns._config.fleet import ClusterGroupSpec, ClusterSpec, GitRepoSpec, GitRepoStatus, LabelledMetadata
from fleetns._config.kinds import RESOURCES
from fleetns._config.parts import UNUSED, WHOLE, Part
from fleetns._config.schema import Model, field_names
from fleetns._config.settings import SettingsSpec


@cache
def _names_in(*models: type[Model]) -> frozenset[str]:
    return frozenset(name for model in models for name in field_names(model))


def _in_object(key: str) -> Part:
    name = key.lower()
    if name in _ENVELOPE:
        return _ENVELOPE[name]
    return WHOLE if name in _names_in(*RESOURCES.values()) else UNUSED


def _in_spec(key: str) -> Part:
    own = _names_in(GitRepoSpec, ClusterSpec, ClusterGroupSpec, SettingsSpec)
    name = key.lower()
    return WHOLE if name == "resources" or (name in own and name != "targets") else SECTION.below(key)


def _fields_of(model: type[Model]) -> Part:
    return Part(lambda key: WHOLE if key.lower() in _names_in(model) else UNUSED)


OBJECT: Part = Part(_in_object)
_ENVELOPE = {
    "apiversion": WHOLE,
    "kind": WHOLE,
    "items": OBJECT,
    "metadata": _fields_of(LabelledMetadata),
    "spec": Part(_in_spec),
    "status": _fields_of(GitRepoStatus),
}

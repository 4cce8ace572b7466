"""JSON Schemas for editors, made from the models that read the files."""

from typing import Annotated, Any, Literal

from pydantic import WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fleetns._bundle.fleetfile import MODES, BundleTarget, TopLevel
from fleetns._config import settings, syntax
from fleetns._config.fleet import Criteria
from fleetns._config.schema import Model
from fleetns._podsecurity import levels

# fleetns takes an unquoted integer or boolean for its text, and nothing for empty text.
_TEXT = {"type": ["string", "integer", "boolean", "null"]}
_LOOKUP = {"type": "string", "pattern": r"\$\{"}
_LEVEL = {"enum": list(levels.LEVELS)}
_VERSION = {"type": "string", "pattern": f"^(latest|{levels.VERSION_PATTERN})$"}
_UNSET = {"enum": ["", None]}
_NAMESPACE = {**_TEXT, "pattern": f"^({syntax.DNS_LABEL.pattern})?$", "maxLength": 63}
_KEY = f"^({syntax.SUBDOMAIN.pattern}/)?{syntax.LABEL_TEXT.pattern}$"
_NOT_OURS = {"not": {"pattern": r"^fleetns\.io/"}}


def fleet_file_schema() -> JsonSchemaValue:
    """Fields that fleetns does not read are Fleet's business, so any is allowed."""
    return _schema(_FleetFile, "The fields of a fleet.yaml that fleetns reads", is_strict=False)


def settings_schema() -> JsonSchemaValue:
    return _schema(_Settings, "fleetns Settings", is_strict=True)


class _FleetFile(TopLevel):
    """The reader takes these lists entry by entry."""

    targets: tuple[BundleTarget, ...] = ()
    target_customizations: tuple[BundleTarget, ...] = ()
    target_restrictions: tuple[Criteria, ...] = ()
    override_targets: tuple[Criteria, ...] | None = None


class _Settings(settings.Settings):
    api_version: Annotated[str, WithJsonSchema({"const": settings.API_VERSION})]
    kind: Literal["Settings"]


def _labels(*others: JsonSchemaValue) -> JsonSchemaValue:
    """`others` are further forms that any value may take."""

    def value(schema: JsonSchemaValue) -> JsonSchemaValue:
        return {"anyOf": [schema, *others]} if others else schema

    unknown = {"pattern": f"^{levels.PREFIX}".replace(".", r"\."), "not": {"enum": list(levels.LABELS)}}
    reserved = {"anyOf": [_NOT_OURS["not"], unknown, {"const": "kubernetes.io/metadata.name"}]}
    return {
        "type": "object",
        "properties": {
            key: value(_LEVEL if key in levels.LEVEL_LABELS else _VERSION) for key in levels.LABELS
        },
        "additionalProperties": value({**_TEXT, "pattern": f"^({syntax.LABEL_TEXT.pattern})?$"}),
        "propertyNames": {"pattern": _KEY, "not": reserved},
    }


_GLOBS = {"type": "array", "items": {**_TEXT, "pattern": f"^{settings.NAMESPACE_GLOB}$"}}
# What the readers check after the models have taken these fields.
_NARROWER: dict[str, JsonSchemaValue] = {
    "namespace": _NAMESPACE,
    "defaultNamespace": _NAMESPACE,
    "namespaceLabels": _labels(_LOOKUP),
    "namespaceAnnotations": {
        "type": "object",
        "additionalProperties": _TEXT,
        "propertyNames": {
            "pattern": _KEY.replace("[a-z", "[A-Za-z").replace("[-a-z", "[-A-Za-z"),
            **_NOT_OURS,
        },
    },
    "targetCustomizationMode": {"enum": ["", *MODES]},
    "labels": _labels(),
    "floor": {"anyOf": [_LEVEL, _UNSET]},
    "floorVersion": {"anyOf": [_VERSION, _UNSET]},
    "namespaces": _GLOBS,
    "exemptNamespaces": _GLOBS,
}


class _Generator(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return dict(_TEXT)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _schema(model: type[Model], title: str, *, is_strict: bool) -> JsonSchemaValue:
    """In draft 7, which every editor knows."""
    top = model.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Generator)
    definitions = top.pop("$defs")
    for each in (top, *definitions.values()):
        each.pop("description", None)
        each["additionalProperties"] = not is_strict
        for name, field in each["properties"].items():
            field = _NARROWER.get(name) or {key: value for key, value in field.items() if key != "default"}
            # As in Go, null leaves a field unset.
            is_required = name in each.get("required", ())
            each["properties"][name] = field if is_required else _or_null(field)
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, **top, "title": title, "definitions": definitions}


def _or_null(schema: JsonSchemaValue) -> JsonSchemaValue:
    """By its type where it can be, since editors explain a failed `anyOf` badly."""
    if "type" not in schema:
        return {"anyOf": [schema, {"type": "null"}]} if schema else schema
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return {**schema, "type": list(dict.fromkeys([*types, "null"]))}

"""The base of every model, its field types, and validation that reports file, line and field."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Strict,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from fleetns._config.scalars import Unquoted
from fleetns._config.syntax import Fault, closest, quoted, quoting_fault
from fleetns._config.yaml import Items, Map, fold, line_of
from fleetns._model.problems import FleetnsError, Problem

FieldPath = tuple[str | int, ...]

_MAX_ERRORS = 200
_MAX_DETAILS = 20_000
"""Pydantic gives all or none, and each takes a kilobyte."""
_FAULTS = {
    "bool_type": Fault("this must be true or false, without quotes"),
    "dict_type": Fault("this must be a mapping", "Write one 'key: value' on each line below it."),
    "int_type": Fault("this must be a whole number"),
    "missing": Fault("this field is required", "Add it."),
    "model_type": Fault("this must be a mapping"),
    "string_type": Fault("this must be text", "Quote it."),
    "tuple_type": Fault("this must be a list", "Start each entry with '- '."),
}


def refuse(fault: Fault | None) -> None:
    """Fails the running validator, if there is a fault."""
    if fault:
        raise PydanticCustomError("fault", "{message}", fault._asdict())


def checked(find_fault: Callable[[Any], Fault | None]) -> AfterValidator:
    def validate(value: Any) -> Any:
        refuse(find_fault(value))
        return value

    return AfterValidator(validate)


def _text(value: Any) -> Any:
    if isinstance(value, Unquoted):
        refuse(quoting_fault(value))
        return str(value)
    return "" if value is None else value


def _typed(value: Any) -> Any:
    return value.value if isinstance(value, Unquoted) else value


Text = Annotated[str, BeforeValidator(_text)]
Flag = Annotated[bool, Strict(), BeforeValidator(_typed)]
Integer = Annotated[int, Strict(), BeforeValidator(_typed)]


class Model(BaseModel):
    """Decodes as Go does: names in any letter case, null as unset, and unknown fields ignored."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, alias_generator=to_camel, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _match_names(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        known = _fields(cls)
        return {
            known[key].name: each for key, each in fold(value).items() if key in known and each is not None
        }


M = TypeVar("M", bound=Model)


class _Field(NamedTuple):
    name: str
    model: type[Model] | None


@cache
def _fields(model: type[Model]) -> dict[str, _Field]:
    fields = (_Field(f.alias or name, _model_in(f.annotation)) for name, f in model.model_fields.items())
    return {field.name.lower(): field for field in fields}


def field_names(model: type[Model]) -> Iterable[str]:
    """In lower case."""
    return _fields(model).keys()


@cache
def plain_names(model: type[Model]) -> frozenset[str]:
    """The fields that hold no other model, as they are meant to be spelt."""
    return frozenset(field.name for field in _fields(model).values() if not field.model)


def _model_in(annotation: Any) -> type[Model] | None:
    if arguments := get_args(annotation):
        return _model_in(arguments[0])
    return annotation if isinstance(annotation, type) and issubclass(annotation, Model) else None


def field_name(path: FieldPath) -> str:
    """Such as `spec.targets[0].name`."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step if _is_plain(step) else quoted(step)}"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def _is_plain(key: str) -> bool:
    return 0 < len(key) <= 320 and key.isprintable()


class Stray(NamedTuple):
    """A field that the model does not have."""

    path: FieldPath
    known: tuple[str, ...]
    """The fields that it does have there."""

    @property
    def name(self) -> str:
        return str(self.path[-1])

    def meant(self, cutoff: float = 0.85) -> str | None:
        return closest(self.name, self.known, cutoff)


@dataclasses.dataclass(frozen=True, slots=True)
class Document:
    """A value from a file or from an API server, and where it lies."""

    value: Any
    file: str | None = dataclasses.field(default=None, compare=False)
    path: FieldPath = dataclasses.field(default=(), compare=False)
    line: int | None = dataclasses.field(default=None, compare=False)
    """Where it starts. Only a mapping knows that itself."""

    def problem(self, path: FieldPath, fault: Fault) -> Problem:
        return Problem(
            message=fault.message,
            remedy=fault.remedy,
            file=self.file,
            line=line_of(self.value, path) or self.line,
            field=field_name(self.path + path) or None,
        )

    def parse(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.value)
        except ValidationError as error:
            details = _details(error)
        raise FleetnsError(*self._problems(details))

    def salvage(self, model: type[M]) -> tuple[M, list[Problem]]:
        """Leaves out each invalid field, or entry of a map. The model must have no required field."""
        try:
            return model.model_validate({} if self.value is None else self.value), []
        except ValidationError as error:
            details = _details(error)
        invalid = {_path(each) for each in details}
        given = fold(self.value) if isinstance(self.value, Map) and () not in invalid else Map()
        valid: dict[str, Any] = {}
        for key, field in _fields(model).items():
            value = given.get(key)
            if isinstance(value, Map) and not field.model and (field.name,) not in invalid:
                valid[key] = {name: value[name] for name in value if (field.name, name) not in invalid}
            elif not any(path[:1] == (field.name,) for path in invalid):
                valid[key] = value
        return model.model_validate(valid), self._problems(details)

    def strays(self, model: type[Model]) -> Iterator[Stray]:
        for path, fields, each in _mappings(model, self.value, ()):
            known = _fields(each)
            names = tuple(field.name for field in known.values())
            yield from (Stray((*path, key), names) for key in fields if key.lower() not in known)

    def slips(self, model: type[Model]) -> Iterator[Problem]:
        """A problem for each unknown field that is nearly a known one."""
        for stray in self.strays(model):
            if meant := stray.meant():
                yield self.problem(stray.path, Fault("unknown field, ignored", f"Did you mean {meant}?"))

    def repeated(self, model: type[Model]) -> Iterator[FieldPath]:
        """Each field that is written twice, which loses the first value."""
        for path, fields, _ in _mappings(model, self.value, ()):
            yield from ((*path, key) for key in fields.repeated)

    def repeats(self, model: type[Model]) -> list[Problem]:
        fault = Fault("this field is written twice", "Keep one.")
        return [self.problem(path, fault) for path in self.repeated(model)]

    def strictly(self, model: type[M]) -> M:
        """As `parse`, but an unknown or repeated field is an error too."""
        problems = self.repeats(model)
        for stray in self.strays(model):
            meant = stray.meant(cutoff=0.6)
            remedy = f"Did you mean {meant}?" if meant else f"The fields here are {', '.join(stray.known)}."
            problems.append(self.problem(stray.path, Fault("unknown field", remedy)))
        try:
            parsed = self.parse(model)
        except FleetnsError as error:
            problems += error.problems
        if problems:
            raise FleetnsError(*sorted(problems, key=lambda problem: problem.line or 0))
        return parsed

    def _problems(self, details: list[ErrorDetails]) -> list[Problem]:
        return [self.problem(_path(each), _fault(each)) for each in details[:_MAX_ERRORS]]


def _mappings(model: type[Model], node: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Map, type[Model]]]:
    """Each mapping of a file that stands for a model."""
    if isinstance(node, Items):
        for index, item in enumerate(node):
            yield from _mappings(model, item, (*path, index))
    elif isinstance(node, Map):
        yield path, node, model
        for key, value in node.items():
            if (field := _fields(model).get(key.lower())) and field.model:
                yield from _mappings(field.model, value, (*path, key))


def _details(error: ValidationError) -> list[ErrorDetails]:
    if (count := error.error_count()) > _MAX_DETAILS:
        fault = Fault(f"{count:,} values here are invalid", "Check what wrote them.")
        return [ErrorDetails(type="fault", loc=(), msg="", input=None, ctx=fault._asdict())]
    return error.errors(include_url=False, include_input=False)


def _path(error: ErrorDetails) -> FieldPath:
    return tuple(step for step in error["loc"] if step != "[key]")


def _fault(error: ErrorDetails) -> Fault:
    if error["type"] == "fault":
        return Fault(**error["ctx"])
    if fault := _FAULTS.get(error["type"]):
        return fault
    if expected := error.get("ctx", {}).get("expected"):
        return Fault(f"this must be {expected}")
    return Fault(error["msg"][0].lower() + error["msg"][1:])

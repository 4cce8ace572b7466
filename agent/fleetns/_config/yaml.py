"""The one YAML reader: Go's reading of YAML 1.1, with lines kept and the work bounded.

Values are built from the C parser's events, because its composer recurses and deep nesting would crash it.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import yaml

from fleetns._config.parts import WHOLE, Part
from fleetns._config.scalars import Unquoted, resolve
from fleetns._model.problems import FleetnsError, Problem

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_ALIASED_VALUES = 100_000
"""How much aliases may add to a file. Text counts as one more value for every 32 characters."""

_TOO_DEEP = f"values are nested more than {MAX_DEPTH} levels deep"
_NO_BREAK_SPACE = "\u00a0"
_SYNTAX_REMEDIES = {
    _NO_BREAK_SPACE: "Replace the no-break spaces here with ordinary ones.",
    "\t": "Indent with spaces, not tabs.",
    "```": "Remove the Markdown fence.",
    "": "Check the indentation and the quotes.",
}
_ALIAS = re.compile(rb"\*([\w-]+)")
_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = frozenset(_TAG + name for name in ("null", "bool", "int", "float"))


class Map(dict[str, Any]):
    """A mapping that knows the line of each key, and which keys were written twice."""

    __slots__ = ("lines", "merged", "repeated")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.repeated: tuple[str, ...] = ()
        self.merged: tuple[Map, ...] = ()
        """Those that `<<` has brought in, whether or not their values were then overridden."""

    def absorb(self, other: "Map") -> None:
        self.update(other)
        self.lines.update(other.lines)


class Items(list[Any]):
    """A list that knows the line of each item."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


def as_parsed(value: Any) -> Any:
    """An API server's JSON, as if a file without lines had held it."""
    if type(value) is dict:
        fields = Map()
        fields.update((key, as_parsed(each)) for key, each in value.items())
        fields.lines = dict.fromkeys(value, 0)
        return fields
    if type(value) is list:
        items = Items()
        items += map(as_parsed, value)
        items.lines = [0] * len(value)
        return items
    return Unquoted(json.dumps(value), value) if isinstance(value, int | float) else value


def fold(fields: Mapping[str, Any]) -> Map:
    """The mapping by lower-case field name. Spellings of one name combine as Go's JSON decoder has it."""
    folded = Map()
    lines = fields.lines if isinstance(fields, Map) else {}
    copies: dict[str, Map] = {}
    for spelling in sorted(fields):
        name, value = spelling.lower(), fields[spelling]
        earlier = folded.get(name)
        if isinstance(earlier, Map) and isinstance(value, Map):
            if copies.get(name) is not earlier:
                copies[name] = Map()
                copies[name].absorb(earlier)
            copies[name].absorb(value)
            value = copies[name]
        elif isinstance(earlier, str) and value is None:
            continue
        folded[name] = value
        folded.lines[name] = lines.get(spelling, 0)
    return folded


def line_of(node: Any, path: Iterable[str | int]) -> int | None:
    """The line of the value at `path`, or of as much of the path as exists."""
    line = next(iter(node.lines.values()), None) if isinstance(node, Map) else None
    for step in path:
        if isinstance(node, Map) and isinstance(step, str):
            if step not in node:
                name = step.lower()
                step = max((key for key in node if key.lower() == name), default=step)
            if step not in node:
                break
            line, node = node.lines[step], node[step]
        elif isinstance(node, Items) and isinstance(step, int):
            line, node = node.lines[step], node[step]
        else:
            break
    return line


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes, file: str) -> Problem:
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if "nesting depth" in str(error.problem):
        # The scanner looks ahead, so it can reach a limit of its own before we reach ours.
        return Problem(message=_TOO_DEEP, remedy="Flatten them.", file=file, line=line)
    message = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        message += f" {error.context} that starts on line {error.context_mark.line + 1}"
    # The parser often notices a line late.
    nearby = b"".join(content.split(b"\n", line)[max(line - 2, 0) : line]) if line else b""
    remedy = next((remedy for sign, remedy in _SYNTAX_REMEDIES.items() if sign.encode() in nearby))
    return Problem(message=message, remedy=remedy, file=file, line=line)


def _has_entries(value: Any) -> bool:
    return not isinstance(value, str) and bool(value)


class _Anchor(NamedTuple):
    value: Any
    weight: int
    height: int


class Documents:
    """A file's documents, as `Map`, `Items`, `str`, `Unquoted` and None. Each is parsed when asked for."""

    def __init__(
        self,
        content: bytes,
        file: str,
        max_values: int = MAX_VALUES,
        *,
        part: Part = WHOLE,
        max_kept: int | None = None,
    ) -> None:
        self._max_values = max_values
        self._max_kept = max_kept or max_values
        self._kept = 0
        self._part = part
        self.content = content
        self._file = file
        self._next: Any = yaml.CBaseLoader(content).get_event
        self._anchors: dict[str, _Anchor | None] = {}
        self._aliased = 0
        self._deepest = 0
        self.weight = 0
        """The number of values so far, with aliases expanded."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            while (event := self._next()) is not None:
                if type(event) is yaml.DocumentStartEvent:
                    self._anchors.clear()
                    value = self._value(self._next(), 0, self._part)
                    self._next()
                    return value
        except yaml.MarkedYAMLError as error:
            raise FleetnsError(_syntax_problem(error, self.content, self._file)) from None
        except (yaml.YAMLError, UnicodeDecodeError):
            message = "the file is not UTF-8 text, or it holds a control character"
            raise FleetnsError(
                Problem(message=message, remedy="Save it as UTF-8.", file=self._file)
            ) from None
        raise StopIteration

    @cached_property
    def _alias_names(self) -> set[bytes]:
        """With whatever looks like one. They are ASCII, so UTF-16 differs only by its zeros."""
        return {found[1] for found in _ALIAS.finditer(self.content.replace(b"\0", b""))}

    def _value(self, event: Any, depth: int, part: Part) -> Any:
        if event.anchor is not None:
            if type(event) is yaml.AliasEvent:
                return self._alias(event, depth)
            if event.anchor.encode() in self._alias_names:
                return self._anchored(event, depth)
        self.weight += 1
        if self.weight > self._max_values:
            raise self._error(event, f"the file holds more than {self._max_values:,} values", "Split it.")
        if type(event) is yaml.ScalarEvent:
            text = event.value
            self.weight += len(text) // 32
            if event.tag is not None:
                return self._tagged(event)
            return text if event.style else resolve(text)
        self._reach(event, depth + 1)
        build = self._map if type(event) is yaml.MappingStartEvent else self._items
        return build(depth + 1, part)

    def _anchored(self, event: Any, depth: int) -> Any:
        """It is kept whole, since its aliases may stand anywhere."""
        name, event.anchor = event.anchor, None
        self._anchors[name] = None
        weight, deepest, self._deepest = self.weight, self._deepest, depth
        value = self._value(event, depth, WHOLE)
        self._anchors[name] = _Anchor(value, self.weight - weight, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _tagged(self, event: Any) -> str | None:
        if event.tag == f"{_TAG}binary":
            try:
                return b64decode("".join(event.value.split()), validate=True).decode()
            except ValueError:
                raise self._error(event, "this !!binary value is not base64 of UTF-8 text") from None
        text: str = event.value
        return resolve(text) if event.tag in _RESOLVED_TAGS else text

    def _items(self, depth: int, part: Part) -> Items:
        items, left_out = Items(), 0
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            value = self._value(event, depth, part)
            if part.is_sifted and not _has_entries(value):
                left_out += 1
                continue
            if left_out:
                items += [None] * left_out
                items.lines += [0] * left_out
                left_out = 0
            self._keep(event, 1)
            items.lines.append(event.start_mark.line + 1)
            items.append(value)
        return items

    def _map(self, depth: int, part: Part) -> Map:
        fields = Map()
        written: set[str] = set()
        repeated, merged = [], []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth, part)
            if not isinstance(key, str):
                raise self._error(event, "a key must be text", "Quote it, or the value that it is part of.")
            if key.startswith(_NO_BREAK_SPACE):
                # It would pass for a field of its own, and leave the mapping above it empty.
                message = "this line is indented with no-break spaces"
                raise self._error(event, message, _SYNTAX_REMEDIES[_NO_BREAK_SPACE])
            if key == "<<" and not getattr(event, "style", None):
                # A key that it brings overrides one that is kept, whatever its value.
                source = part._replace(is_sifted=False)
                merged += self._merge(fields, self._value(self._next(), depth, source), event)
                self._keep(event, 2)
                continue
            below = WHOLE if part is WHOLE else part.below(key)
            value = self._value(self._next(), depth, below)
            if part.is_sifted and below.is_sifted and not (_has_entries(value) or key in fields):
                continue
            self._keep(event, 2)
            if key in written:
                repeated.append(key)
            written.add(key)
            fields[key] = value
            fields.lines[key] = event.start_mark.line + 1
        fields.repeated, fields.merged = tuple(repeated), tuple(merged)
        return fields

    def _keep(self, event: Any, count: int) -> None:
        self._kept += count
        if self._kept > self._max_kept:
            message = f"the fields that fleetns reads hold more than {self._max_kept:,} values"
            raise self._error(event, message, "Split the file.")

    def _merge(self, fields: Map, value: Any, event: Any) -> list[Map]:
        sources = value[::-1] if isinstance(value, Items) else [value]
        # Unlike the YAML specification, Go lets a merge overwrite the keys above it.
        for source in sources:
            if not isinstance(source, Map):
                raise self._error(event, "<< takes a mapping or a list of mappings")
            fields.absorb(source)
        return sources

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            # Its name is left out: it may be an unquoted password.
            message = "this alias has no complete anchor before it"
            raise self._error(event, message, "Define the anchor first, or quote text that starts with *.")
        self.weight += anchor.weight
        self._aliased += anchor.weight
        if self._aliased > MAX_ALIASED_VALUES:
            message = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
            raise self._error(event, message, "Use fewer aliases within aliases.")
        self._reach(event, depth + anchor.height)
        return anchor.value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP, "Flatten them.")
        self._deepest = max(self._deepest, depth)

    def _error(self, event: Any, message: str, remedy: str = "") -> FleetnsError:
        line = event.start_mark.line + 1
        return FleetnsError(Problem(message=message, remedy=remedy, file=self._file, line=line))

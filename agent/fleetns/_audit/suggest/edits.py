"""Sets one label in a fleet file, and changes no other byte.

The parser's marks say where the text may go. Reading the result back says whether it went there alone.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from fleetns._config.schema import FieldPath
from fleetns._config.yaml import Documents
from fleetns._model.problems import FleetnsError, Problem

_LABELS = "namespaceLabels"
_NAMESPACE_FIELDS = ("namespace", "defaultnamespace")
_LINE_END = re.compile(r"\r\n?|\n|\Z")
_USUAL_INDENT = 2


@dataclass(slots=True)
class _Node:
    event: Any
    end: int
    """Where its own text ends, before any comments that follow."""
    children: list["_Node"] = field(default_factory=list)
    """In a mapping, keys and values by turns."""

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def column(self) -> int:
        return int(self.event.start_mark.column)

    @property
    def text(self) -> str:
        return str(getattr(self.event, "value", ""))

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    @property
    def entries(self) -> list[tuple["_Node", "_Node"]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if self.is_mapping else []

    def child(self, step: str | int) -> "_Node | None":
        if isinstance(step, int):
            return self.children[step] if self.children else None
        return next((value for key, value in reversed(self.entries) if key.text == step), None)


def with_label(content: bytes, section: FieldPath, key: str, value: str) -> bytes:
    """`section` is the top level, `()`, or a customization. `key` and `value` must need no quotes.

    The file must be free of errors. Raises `FleetnsError` if no edit would change that one label alone.
    """
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise _refusal("git cannot patch a file in UTF-16", remedy="Save it as UTF-8.")
    bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    text, before = content.removeprefix(bom).decode(), _read(content)
    path = [*_as_spelt(before, (*section, _LABELS)), key]
    nodes = _along(_first_document(text), path)
    if nodes and isinstance(nodes[-1].event, yaml.AliasEvent):
        raise _refusal("this is an alias, and an edit of its anchor would reach further", nodes[-1])
    expected = _with(before, path, value)
    for edited in _Editor(text, nodes).edits(path, value):
        with suppress(FleetnsError):
            if _read(result := bom + edited.encode()) == expected:
                return result
    if anchored := [node for node in nodes[1:] if node.event.anchor]:
        raise _refusal("an alias of this anchor would take the edit further", anchored[-1])
    merges = [key for node in nodes for key, _ in node.entries if key.text == "<<"]
    if merges:
        raise _refusal("this merge key decides the label, and an edit there would reach further", merges[-1])
    raise _refusal("this is laid out so that an edit would change more than the label", *nodes[-1:])


def _refusal(message: str, node: _Node | None = None, *, remedy: str = "") -> FleetnsError:
    line = node.event.start_mark.line + 1 if node else None
    return FleetnsError(Problem(message=message, remedy=remedy or "Set the label by hand.", line=line))


def _read(content: bytes) -> Any:
    return next(Documents(content, ""), None)


def _as_spelt(value: Any, path: FieldPath) -> Iterator[str | int]:
    """Fleet takes a field's name in any case, and merges the spellings."""
    for step in path:
        if isinstance(step, int):
            value = value[step]
        else:
            spellings = [name for name in value or () if name.lower() == step.lower()]
            if len(spellings) > 1:
                raise _refusal(f"{step} is spelt in more than one way", remedy="Keep one spelling.")
            step, value = (spellings[0], value[spellings[0]]) if spellings else (step, None)
        yield step


def _with(value: Any, path: Sequence[str | int], text: str) -> Any:
    """A copy, so that aliases of what lies along the path keep their value."""
    if not path:
        return text
    step, *rest = path
    if isinstance(step, int):
        return [*value[:step], _with(value[step], rest, text), *value[step + 1 :]]
    return {**(value or {}), step: _with((value or {}).get(step), rest, text)}


def _first_document(text: str) -> _Node | None:
    take: Callable[[], Any] = yaml.CBaseLoader(text).get_event
    _, start = take(), take()
    return _compose(take(), take) if isinstance(start, yaml.DocumentStartEvent) else None


def _compose(event: Any, take: Callable[[], Any]) -> _Node:
    node = _Node(event, event.end_mark.index)
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance((inner := _compose(take(), take)).event, yaml.CollectionEndEvent):
            node.children.append(inner)
        node.end = (inner if event.flow_style else node.children[-1]).end
    return node


def _along(node: _Node | None, path: Sequence[str | int]) -> list[_Node]:
    """The root, and the value at each step of the path, as far as they are written out."""
    if node is None:
        return []
    return [node, *(_along(node.child(path[0]), path[1:]) if path else ())]


class _Editor:
    def __init__(self, text: str, nodes: Sequence[_Node]) -> None:
        self._text = text
        self._nodes = nodes
        self._mappings = [node for node in nodes if node.entries]

    def edits(self, path: Sequence[str | int], value: str) -> Iterator[str]:
        """The texts that may be right, the tidiest first."""
        if not self._nodes:
            yield self._after_line(len(self._text), self._block(path, value, 0))
            return
        node, missing = self._nodes[-1], path[len(self._nodes) - 1 :]
        if not missing:
            # The node's own text begins with any anchor and tag, and keeps its quotes.
            if (start := self._text.rfind(node.text, node.start, node.end)) >= 0:
                yield self._splice(start, start + len(node.text), value)
        elif not node.is_mapping:
            yield from self._for_null(node, missing, value)
        elif node.event.flow_style:
            yield from self._in_flow(node, self._flow(missing, value))
        else:
            yield from self._in_block(node, self._block(missing, value, node.children[0].column))

    def _for_null(self, node: _Node, path: Sequence[str | int], value: str) -> Iterator[str]:
        parent = self._mappings[-1] if self._mappings else None
        start = node.end - len(node.text)
        if node.text or (parent and parent.event.flow_style):
            space = "" if node.text else " "
            yield self._splice(start, node.end, f"{space}{{{self._flow(path, value)}}}")
        else:
            column = parent.children[0].column + self._indent if parent else 0
            yield self._after_line(node.end, self._block(path, value, column))

    def _in_block(self, node: _Node, lines: Sequence[str]) -> Iterator[str]:
        named = [value for key, value in node.entries if key.text.lower() in _NAMESPACE_FIELDS]
        for value in (*named[-1:], node.children[-1]):
            yield self._after_line(value.end, lines)
        # A line end after a block scalar that closes the file would become part of it.
        first = node.children[0]
        lines = (*lines, " " * first.column)
        yield self._splice(first.start, first.start, self._line_end(first.start).join(lines).lstrip(" "))

    def _in_flow(self, node: _Node, entry: str) -> Iterator[str]:
        if not node.children:
            yield self._splice(node.end - 1, node.end - 1, entry)
            return
        first, (key, last) = node.children[0], node.entries[-1]
        has_own_line = self._text[key.start - key.column : key.start].isspace()
        gap = self._line_end(key.start) + self._text[key.start - key.column : key.start]
        gap = gap if has_own_line else " "
        edits = [
            self._splice(last.end, last.end, f",{gap}{entry}"),
            self._splice(first.start, first.start, f"{entry},{gap}"),
        ]
        # A comment is to stay on the line that it is about.
        has_comment = "#" in self._text[last.end : self._end_of_line(last.end).start()]
        yield from reversed(edits) if has_own_line and has_comment else edits

    def _block(self, path: Sequence[str | int], value: str, column: int) -> list[str]:
        lines = [f"{' ' * (column + depth * self._indent)}{step}:" for depth, step in enumerate(path)]
        return [*lines[:-1], f"{lines[-1]} {value}"]

    def _flow(self, path: Sequence[str | int], value: str) -> str:
        """A file in JSON stays JSON."""
        quote = '"' if self._mappings and self._text[self._mappings[0].children[0].start] == '"' else ""
        inner = f"{{{self._flow(path[1:], value)}}}" if path[1:] else f"{quote}{value}{quote}"
        return f"{quote}{path[0]}{quote}: {inner}"

    @property
    def _indent(self) -> int:
        """That of the file's first nested mapping."""
        entries = self._mappings[0].entries if self._mappings else ()
        nested = ((key, value) for key, value in entries if value.entries and not value.event.flow_style)
        return next((value.children[0].column - key.column for key, value in nested), _USUAL_INDENT)

    def _after_line(self, index: int, lines: Sequence[str]) -> str:
        """A file that does not end with a line end still does not."""
        line_end = self._line_end(index)
        if index == 0 or self._text[index - 1] in "\r\n":
            return self._splice(index, index, "".join(line + line_end for line in lines))
        index = self._end_of_line(index).start()
        return self._splice(index, index, "".join(line_end + line for line in lines))

    def _end_of_line(self, index: int) -> re.Match[str]:
        found = _LINE_END.search(self._text, index)
        assert found
        return found

    def _line_end(self, index: int) -> str:
        return self._end_of_line(index)[0] or self._end_of_line(0)[0] or "\n"

    def _splice(self, start: int, end: int, text: str) -> str:
        return self._text[:start] + text + self._text[end:]

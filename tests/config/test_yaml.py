import pytest

from fleetns._config.dialect import refusals
from fleetns._config.scalars import Unquoted
from fleetns._config.yaml import Documents, fold, line_of
from fleetns._model.problems import FleetnsError


def load(text):
    return next(Documents(text.encode() if isinstance(text, str) else text, "f.yaml"), None)


def refusal(text):
    with pytest.raises(FleetnsError) as raised:
        load(text)
    return raised.value.problems[0]


@pytest.mark.parametrize("text", ["v1.30", "1.30.1", "1:30", "2024-01-02", "tRUE", "=", "1e999", "-x", "0x"])
def test_text_stays_text(text):
    value = load(f"a: {text}")["a"]
    assert (type(value), value) == (str, text)


@pytest.mark.parametrize("text", ["true", "false", "0", "42", "-7", "18446744073709551615"])
def test_exact_scalars(text):
    assert load(f"a: {text}")["a"].is_exact


INEXACT = "yes y N Off True 1.30 1.0 1e3 1234e56 010 0o10 08 0x1F 0b11 1_000 +1 -0 .5 .inf .NaN"


@pytest.mark.parametrize("text", [*INEXACT.split(), str(2**64)])
def test_scalars_whose_text_yaml_would_change(text):
    value = load(f"a: {text}")["a"]
    assert isinstance(value, Unquoted)
    assert (value, value.is_exact) == (text, False)


def test_nulls_quotes_and_tags():
    loaded = load("{a: ~, b: Null, c: , d: 'yes', e: !!str 1.30, f: !!binary aGk=, g: !mine 010}")
    assert loaded == {"a": None, "b": None, "c": None, "d": "yes", "e": "1.30", "f": "hi", "g": "010"}
    assert not any(isinstance(value, Unquoted) for value in loaded.values())


def test_a_merge_overwrites_the_keys_above_it_and_the_first_source_wins():
    text = "a: &a {x: a, y_: a}\nb: &b {x: b, z: b}\nc: {x: above, <<: [*a, *b], y_: below}"
    assert load(text)["c"] == {"x": "a", "y_": "below", "z": "b"}


def test_the_last_of_a_repeated_key_or_anchor_wins():
    loaded = load("a: &x {p: q}\na: &x {r: s}\nb: *x")
    assert (loaded, loaded.repeated) == ({"a": {"r": "s"}, "b": {"r": "s"}}, ("a",))


def test_spellings_of_a_field_combine_in_byte_order():
    loaded = load("name: lower\nName: upper\nmap: {a: x}\nMap: {a: old, b: z}\ngone: ~\nGone: {a: b}")
    assert fold(loaded) == {"name": "lower", "map": {"a": "x", "b": "z"}, "gone": None}
    assert loaded["Map"] == {"a": "old", "b": "z"}


def test_lines():
    loaded = load("# note\nSpec:\n  list:\n    - a\n    - key: b\n")
    assert line_of(loaded, ("spec", "list", 1, "key")) == 5
    assert line_of(loaded, ("spec", "missing")) == 2


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a:\n\tb: c", 2, "not tabs"),
        ("a: b\nc: 'open\n\n", 4, "starts on line 2"),
        ("a:\u00a0b\nc: d", 2, "no-break spaces"),
        ("a:\n\u00a0\u00a0b: c", 2, "no-break spaces"),
        ("```yaml\na: b\n```", 1, "Markdown fence"),
        ("a: *nowhere", 1, "no complete anchor"),
        ("a: &a [*a]", 1, "no complete anchor"),
        ("a:\n  ~: b", 2, "key must be text"),
        ("a: {<<: text}", 1, "takes a mapping"),
        (b"a: caf\xe9", None, "UTF-8"),
        ("a: b".encode("utf-16-le"), None, "UTF-8"),
    ],
)
def test_refusals_name_the_cause(text, line, words):
    problem = refusal(text)
    assert (problem.file, problem.line) == ("f.yaml", line)
    assert words in str(problem)


def test_nesting_is_limited():
    assert load("[" * 100 + "]" * 100)
    through_an_alias = "- &a " + "[" * 60 + "]" * 60 + "\n- " + "[" * 60 + "*a" + "]" * 60
    for text in ("[" * 101 + "]" * 101, "[" * 500_000, "- " * 200_000, through_an_alias):
        assert "more than 100 levels" in refusal(text).message


def test_alias_expansion_is_limited():
    doubling = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    long_text = f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]"
    for text in (doubling, long_text):
        assert "aliases expand" in refusal(text).message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("value", "is_refused"),
    [
        *(
            (each, True)
            for each in ("{u: http://h/p?q=1}", "[[a], a?b]", r'"a\/b"', "!!int b", "-.inf", ".NaN")
        ),
        *(
            (each, False)
            for each in ("a?b", "['a?b']", r"'a\/b'", r'"a\\/b"', "!!int 1", '".inf"', "[]\nz: a?")
        ),
        (r'b # "\/"', False),
        ("b\n---\n[a?b]", False),
    ],
)
def test_what_only_fleets_parser_refuses(value, is_refused, encoding):
    content = f'a: "é/😀"\r\nx: {value}\r\n'.encode(encoding)
    assert [line for line, _ in refusals(content)] == [2] * is_refused

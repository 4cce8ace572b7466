import pytest

from fleetns._model.globs import covers, is_well_formed, matches


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("*", ".hidden", "a/b"),
        ("**", "a", "a/b"),
        ("a*b*c", "abbcbc", "abcb"),
        ("a?c", "a\u00e9c", "a/c"),
        ("[^a-c]", "d", "b"),
        ("[!a]", "!", "b"),
        (r"[\]\-]", "-", "\\"),
        ("[z-ab]", "b", "m"),
        ("[a^]", "^", "b"),
        (r"\*]", "*]", "a]"),
        ("a.b", "a.b", "axb"),
        ("a", "a", "a\n"),
    ],
)
def test_matching(pattern, hit, miss):
    assert matches(pattern, hit)
    assert not matches(pattern, miss)


@pytest.mark.parametrize("pattern", ["[", "[]", "[^]", "[]a]", "[a-]", "[-a]", "[a-b-c]", "a\\", "x/[a"])
def test_malformed_patterns_match_nothing(pattern):
    assert not is_well_formed(pattern)
    assert not matches(pattern, pattern)


def test_many_stars_do_not_backtrack():
    assert not matches("*a" * 100 + "b", "a" * 250)


@pytest.mark.parametrize("patterns", [[], ["."], ["/"], ["apps"], ["/apps/"], ["./apps/*"], ["x", "*/w*/"]])
def test_covers(patterns):
    assert covers(patterns, "apps/web/db")


@pytest.mark.parametrize(("pattern", "path"), [("app", "apps"), ("apps/*", "apps"), ("*", "."), ("b", "a/b")])
def test_does_not_cover(pattern, path):
    assert not covers([pattern], path)

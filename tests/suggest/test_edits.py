"""The editor: one label changes, and no other byte."""

import json
import os
import random
from codecs import BOM_UTF8

import pytest
import yaml

from fleetns._audit.suggest.edits import with_label
from fleetns._model.problems import FleetnsError
from tests.support.suggestions import differing

KEY = "example.com/level"
SEEDS = int(os.environ.get("FLEETNS_TEST_SEEDS", "500"))


def edited(text, section=()):
    return with_label(text.replace("KEY", KEY).encode(), section, KEY, "new").decode().replace(KEY, "KEY")


# «» mark what the edit adds, and ⟦⟧ what it removes.
EDITS = [
    "namespaceLabels:\n  a: b  # why«\n  KEY: new»\n  # trailing\nhelm: {}\n",
    "namespaceLabels:\r\n    a: b«\r\n    KEY: new»\r\n",
    "namespaceLabels:\n  a: b«\n  KEY: new»",
    "a: b\rnamespaceLabels:\r  a: b«\r  KEY: new»\r",
    "\ufeff# é ☃ 😀\nnamespaceLabels:\n  KEY: ⟦old⟧«new»\n",
    "namespaceLabels:\n  'KEY' :   '⟦old⟧«new»'  # old\n",
    "namespaceLabels:\n  KEY: &old !!str ⟦old⟧«new»\n",
    "namespaceLabels:\n  KEY: >- # old\n    ⟦old⟧«new»\nb: c\n",
    "namespaceLabels:\n  KEY: old\n  KEY: ⟦old⟧«new»\n",
    "namespaceLabels:\n  a: b\nnamespaceLabels:\n  c: d«\n  KEY: new»\n",
    "namespacelabels:\n  a: b«\n  KEY: new»\n",
    "namespaceLabels:\n  a: |-\n    b\n«  KEY: new\n»c: d\n",
    "namespaceLabels: # none yet«\n  KEY: new»\nc: d\n",
    "namespaceLabels:«\n  KEY: new»",
    "namespaceLabels: ⟦null⟧«{KEY: new}» # none\n",
    "namespaceLabels: {«KEY: new»}\n",
    "namespaceLabels: { a: b«, KEY: new» }\n",
    "namespaceLabels: {\n  a: b«,\n  KEY: new»,\n}\n",
    "namespaceLabels: {\n  «KEY: new,\n  »a: b, # about a\n}\n",
    "{namespace: web«, namespaceLabels: {KEY: new}»}",
    '{\n\t"namespace": "web"«,\n\t"namespaceLabels": {"KEY": "new"}»\n}\n',
    '{"namespaceLabels": {"a": "b"«, "KEY": "new"»}}',
    "---\ndefaultNamespace: web«\nnamespaceLabels:\n    KEY: new»\nhelm:\n    chart: c\n",
    "  helm:\n   values:\n   - a«\n  namespaceLabels:\n   KEY: new»\n# end\n---\nb: c\n",
    "«namespaceLabels:\n  KEY: new\n»a: |\n  no line end",
    "«namespaceLabels:\n  KEY: new\n»",
    "# only this«\nnamespaceLabels:\n  KEY: new»",
    "---«\nnamespaceLabels:\n  KEY: new»\n---\na: b\n",
    "x: &x {KEY: old}\nnamespaceLabels:\n  <<: *x«\n  KEY: new»\n",
    "x: &x b\nnamespaceLabels: &unused\n  a: *x«\n  KEY: new»\n",
    "namespaceLabels:\n  a: &x b«\n  KEY: new»\nlabels:\n  a: *x\n",
]


def sides(marked):
    def without(text, opening, closing):
        return "".join(
            part.partition(closing)[2] if n else part for n, part in enumerate(text.split(opening))
        )

    old, new = without(marked, "«", "»"), without(marked, "⟦", "⟧")
    return old.replace("⟦", "").replace("⟧", ""), new.replace("«", "").replace("»", "")


@pytest.mark.parametrize("marked", EDITS)
def test_an_edit(marked):
    old, new = sides(marked)
    assert edited(old) == new


def test_a_customization():
    old, new = sides(
        "namespaceLabels: {KEY: old}\ntargetcustomizations:\n- namespaceLabels:\n    KEY: old\n"
        "- name: b\n  namespaceLabels:\n    KEY: ⟦old⟧«new»\n"
    )
    assert edited(old, ("targetCustomizations", 1)) == new


@pytest.mark.parametrize(
    ("text", "line", "why"),
    [
        ("x: &x {a: b}\nnamespaceLabels: *x\n", 2, "is an alias"),
        ("x: &x old\nnamespaceLabels:\n  KEY: *x\n", 3, "is an alias"),
        ("namespaceLabels: &x\n  a: b\nlabels: *x\n", 1, "alias of this anchor"),
        ("namespaceLabels: &x\n  a: b\nhelm:\n  values:\n    <<: *x\n", 1, "alias of this anchor"),
        ("namespaceLabels:\n  KEY: &x old\n  b: *x\n", 2, "alias of this anchor"),
        ("x: &x\n  namespaceLabels: {a: b}\n<<: *x\n", 3, "merge key"),
        ("x: &x {KEY: old}\nnamespaceLabels:\n  KEY: old\n  <<: *x\n", 4, "merge key"),
        ('namespaceLabels:\n  KEY: "\\x6fld"\n', 2, "laid out"),
        ("namespaceLabels: {a: b}\nNamespaceLabels: {c: d}\n", None, "more than one way"),
    ],
)
def test_an_edit_that_would_go_further_is_refused(text, line, why):
    with pytest.raises(FleetnsError, match=why) as refused:
        edited(text)
    assert refused.value.problems[0].line == line


def test_customizations_behind_an_alias_or_a_merge_are_refused():
    entries = "[{namespaceLabels: {KEY: old}}]"
    for text in (f"x: &x {entries}\ntargets: *x\n", f"x: &x {{targets: {entries}}}\n<<: *x\n"):
        with pytest.raises(FleetnsError):
            edited(text, ("targets", 0))


def test_utf_16_is_refused():
    with pytest.raises(FleetnsError, match="Save it as UTF-8"):
        with_label("a: b\n".encode("utf-16"), (), KEY, "new")


TEXTS = [
    "b",
    "é ☃ 😀",
    "two\nlines\n",
    "ends\n\n",
    "# no comment",
    "a: b",
    "",
    "{x}",
    "old",
    "it's",
    "w " * 60,
]


def random_value(rng, depth=0):
    shape = rng.randrange(5 if depth < 2 else 2)
    if shape < 2:
        return rng.choice([*TEXTS, None])
    if shape == 2:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return {f"k{n}": random_value(rng, depth + 1) for n in range(rng.randrange(3))}


def random_file(rng):
    """Its text, and whether the labels are shared with an alias."""
    labels = {name: rng.choice(TEXTS) for name in rng.sample(["a", "b", "c"], rng.randrange(4))}
    labels = dict(
        rng.sample([*labels.items(), *[(KEY, "old")] * rng.randrange(2)], rng.randint(0, len(labels)))
    )
    labels |= {KEY: "old"} if rng.random() < 0.2 else {}
    shared, style = random_value(rng), rng.choice([None, None, None, "'", '"', "|", ">"])
    fields = {"namespace": "web", "helm": random_value(rng), "x": shared, "y": shared, "z": random_value(rng)}
    fields |= {
        "namespaceLabels": rng.choice([labels, labels, labels if style else None]),
        "labels": rng.choice([labels, {}, {}]),
    }
    fields = dict(rng.sample(list(fields.items()), rng.randint(0, len(fields))))
    is_aliased = fields.get("namespaceLabels") is labels is fields.get("labels")
    if rng.random() < 0.15:
        text, is_aliased = json.dumps(fields, indent=rng.choice([None, 2]), ensure_ascii=False) + "\n", False
    else:
        text = yaml.dump(
            fields,
            Dumper=yaml.SafeDumper,
            sort_keys=False,
            allow_unicode=True,
            indent=rng.choice([2, 3, 4]),
            width=rng.choice([20, 80]),
            default_flow_style=rng.choice([False, False, None, True]),
            default_style=style,
            explicit_start=rng.random() < 0.3,
            explicit_end=rng.random() < 0.1,
        )
        text = with_comments(rng, text)
    text = text.removesuffix("\n") if rng.random() < 0.3 else text
    return text.replace("\n", rng.choice(["\n", "\r\n"])), is_aliased


def with_comments(rng, text):
    value, lines = yaml.load(text, yaml.CSafeLoader), text.split("\n")
    for index in rng.sample(range(len(lines)), min(3, len(lines))):
        commented = [
            *lines[:index],
            lines[index] + rng.choice([" # é", "\n# old", "\n"]),
            *lines[index + 1 :],
        ]
        try:
            lines = commented if yaml.load("\n".join(commented), yaml.CSafeLoader) == value else lines
        except yaml.YAMLError:
            continue
    return "\n".join(lines)


def test_generated_files():
    """PyYAML's own composer is the judge, and not the reader that the editor checks itself with."""
    refused = 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        text, is_aliased = random_file(rng)
        old = rng.choice([b"", BOM_UTF8]) + text.encode()
        before = yaml.load(old, yaml.CSafeLoader)
        try:
            new = with_label(old, (), KEY, "new")
        except FleetnsError:
            assert is_aliased, (seed, text)
            refused += 1
            continue
        labels = before.get("namespaceLabels") or {}
        assert yaml.load(new, yaml.CSafeLoader) == {**before, "namespaceLabels": {**labels, KEY: "new"}}, seed
        assert differing(old, new)[0] in ([b"old"] if KEY in labels else [b"", b"null"]), (seed, text, new)
        assert (new.count(b"\r\n") == new.count(b"\n")) == (b"\r" in old) or b"\n" not in old, seed
        assert new.endswith(b"\n") == old.endswith(b"\n"), seed
        assert with_label(new, (), KEY, "new") == new, seed
        if text.startswith('{"') and "!!" not in text and "#" not in text and "&" not in text:
            assert f'"{KEY}"'.encode() in new, seed
    assert refused < SEEDS / 4

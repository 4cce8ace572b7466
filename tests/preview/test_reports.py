"""Exit codes, Markdown and annotations."""

import re
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from fleetns import Action, Change, ClusterChanges, Comparison, Effect, Field, Problem
from fleetns._cli.output.markdown import as_markdown
from tests.preview.helpers import git_repo, selector, write
from tests.support.scene import ENFORCE, fleetns

HOSTILE = "a|b\\|``` </details><img src=x> @team %0A\r\n::error::x\u2028##[error]y, z=1 \x1b[2J"


@pytest.fixture
def diff(repo):
    repo.bundle("web", "web", {ENFORCE: "baseline"})
    repo.commit()
    return lambda *flags, code=None: fleetns("diff", "--base", "HEAD", *flags, cwd=repo.path, code=code)


def commands(out):
    """As the runner takes them: level, properties and message."""
    found = (re.fullmatch(r"::(\w+) (.*?)::(.*)", line) for line in out.splitlines())
    pairs = ((each, (pair.split("=", 1) for pair in each[2].split(","))) for each in found if each)
    return [(each[1], {k: unquote(v) for k, v in given}, unquote(each[3])) for each, given in pairs]


@pytest.mark.parametrize(
    ("text", "failing"),
    [
        (f"namespaceLabels: {{{ENFORCE}: restricted}}", ["change"]),
        ("namespaceLabels: {}", ["change", "weakening"]),
        (f"namespaceLabels: {{{ENFORCE}: baseline}}\npased: true", ["warning"]),
    ],
)
def test_fail_on(repo, diff, text, failing):
    repo.write("web/fleet.yaml", f"defaultNamespace: web\n{text}\n")
    for condition in ("change", "weakening", "warning", "never"):
        diff("--fail-on", condition, code=int(condition in failing))
    diff(code=int("change" in failing))
    diff("--fail-on", "warning", "--fail-on", "weakening", code=int(failing != ["change"]))


def test_an_error_is_2_whatever_it_says(repo, diff):
    repo.bundle("web", "web", {ENFORCE: "restriced"})
    diff("--fail-on", "never", code=2)


def test_render_fails_on_a_warning_only_if_it_is_strict(repo):
    repo.bundle("web", "web", {"a": "1"})
    fleetns("render", repo.path, "--strict", code=0)
    repo.write("web/fleet.yaml", "namespace: web\nnamespaceLables: {a: b}\n")
    fleetns("render", repo.path, code=0)
    ((level, where, _),) = commands(fleetns("render", repo.path, "--strict", "-o", "github", code=2).out)
    assert (level, where["file"], where["line"]) == ("warning", "web/fleet.yaml", "2")


def test_annotations_are_placed_from_the_root_of_the_checkout(repo):
    repo.bundle("fleet/web", "web", {ENFORCE: "baseline"})
    write(repo, "config/shop.yaml", git_repo("shop", selector(env="prod")))
    repo.commit()
    repo.bundle("fleet/web", "web", {"a": "1"})
    write(repo, "config/shop.yaml", git_repo("shop", selector(env="prod"), pased=False))
    flags = "--base", "HEAD", "--config", "../config", "-o", "github"
    found = commands(fleetns("diff", *flags, cwd=repo.path / "fleet", code=1).out)
    assert [(level, where["file"], where.get("line")) for level, where, _ in found] == [
        ("warning", "fleet/web/fleet.yaml", None),
        ("notice", "fleet/web/fleet.yaml", "3"),
        ("warning", "config/shop.yaml", "7"),
    ]
    assert found[1][2] == "web: add label a: 1\nCluster env=prod"


def test_users_text_cannot_leave_its_workflow_command(repo, diff):
    odd = "a,line=9::b%0A##[error]"
    repo.bundle(odd, "web", annotations={"note": HOSTILE})
    repo.bundle("bad", "web", {"a": HOSTILE})
    run = diff("-o", "github", code=2)
    found = commands(run.out)
    assert len(found) == len(run.text.splitlines()) - 1 == 2 and "\x1b" not in run.text
    assert found[1][1] == {"file": f"{odd}/fleet.yaml", "line": "3", "title": "fleetns change"}
    assert "%0A\\r\\n::error::x" in found[1][2]
    run = diff("--config", odd + ".yaml", "-o", "github", code=2)
    assert len(commands(run.out)) == len(run.text.splitlines()) == 1


def comparison(count, text="1"):
    def change(number):
        return Change(
            namespace=f"ns-{number:05}",
            repo="r",
            bundle="b",
            key="k",
            old=None,
            new=text,
            field=Field.ANNOTATION,
            action=Action.ADD,
            pod_security=Effect.WEAKENING if number == count - 1 else None,
        )

    problems = {kind: [Problem(message=f"{kind} {n} {text}") for n in range(count)] for kind in "weu"}
    return Comparison(
        groups=(ClusterChanges(clusters=("east", text), changes=tuple(map(change, range(count)))),),
        warnings=tuple(problems["w"]),
        errors=tuple(problems["e"]),
        unchecked=tuple(problems["u"]),
    )


def as_html(markdown):
    return MarkdownIt().enable("table").render(markdown)


def test_markdown_begins_with_weakenings_and_folds_the_long_tail():
    markdown = as_markdown(comparison(31))
    assert re.findall("### (.*)", markdown) == [
        "Weakenings",
        "Errors",
        "Changes",
        "Warnings",
        "Not looked at",
    ]
    assert re.findall(r"ns-\d+", markdown)[:2] == ["ns-00030", "ns-00000"] and "no room" not in markdown
    folded = re.search("<details><summary>10 more</summary>(.*?)</details>", as_html(markdown), re.DOTALL)[1]
    assert re.findall(r"ns-000(\d+)", folded) == [str(number) for number in range(20, 30)]


@pytest.mark.parametrize("text", ["1", "\U0001f600" * 5000, "`" * 5000, "\0" * 1200, HOSTILE], ids=range(5))
def test_markdown_fits_a_comment_counts_what_it_leaves_out_and_stays_text(text):
    markdown = as_markdown(comparison(900, text))
    assert 40_000 < len(markdown.encode()) <= 65_000
    html = as_html(markdown)
    tags = {"p", "strong", "h3", "table", "thead", "tbody", "tr", "th", "td", "code", "ul", "li"}
    assert set(re.findall(r"<(\w+)", html)) <= tags | {"details", "summary"}
    assert html.count("<details>") == html.count("</details>")
    assert all(each in html for each in ("ns-00899", "ns-00000", ">e 0 ", ">w 0 ", ">u 0 "))
    shown = html.count("<li>") + html.count("<td>") / 9
    left_out = re.findall(r"no room for ([\d,]+) more", markdown)
    assert shown + sum(int(each.replace(",", "")) for each in left_out) == 4 * 900

"""What `status --contexts` does before it reads a cluster, and after."""

import pytest
import yaml
from click.testing import CliRunner

from fleetns import ContextResult, FleetnsError, Problem, read_contexts, status
from fleetns._cli import fleetns
from fleetns._cli.output.clusters import print_clusters
from fleetns._cli.output.spreadsheet import cell


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"contexts": ["prod-*", "Prod"]}, r"matches 'Prod'\. Did you mean prod-eu, prod-us\?"),
        ({"contexts": ["stagign*"]}, r"Did you mean staging\?"),
        ({"contexts": ["zzz"]}, "Its contexts include prod-eu, prod-us, staging"),
        ({"contexts": "prod-*"}, "takes a list"),
        ({"contexts": ["*"], "timeout": 0}, "above 0"),
        ({"contexts": ["*"], "agent_namespace": "a/b"}, "not a Kubernetes name"),
    ],
)
def test_bad_input_is_refused(tmp_path, options, said):
    contexts = [{"name": name, "context": {}} for name in ("prod-eu", "prod-us", "staging")]
    (tmp_path / "config").write_text(yaml.safe_dump({"contexts": contexts}))
    with pytest.raises(FleetnsError, match=said):
        read_contexts(status, kubeconfig=tmp_path / "config", **options)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--contexts a --context b", "either --context or --contexts"),
        ("--timeout 5s", "goes with --contexts"),
        ("--contexts a --timeout soon", "not a duration"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, said):
    assert said in CliRunner().invoke(fleetns, f"status --kubeconfig /nonexistent {flags}").stderr


def test_cells_stay_text():
    marked = [
        "=1+1",
        "+a",
        "-a",
        "@a",
        " =a",
        "\uff1da",
        "'a",
        "1e5",
        "007",
        "1-2",
        "mar-1",
        "1-march",
        "TRUE",
    ]
    assert [cell(text) for text in marked] == [f"'{text}" for text in marked]
    plain = ["web", "may", "e2e", "3scale", "team-1", "a=b; c", "market-1", ""]
    assert [cell(text) for text in plain] == plain
    assert [cell(text) for text in ("\t=a", "\r=a", "a\nb", "a;=b")] == [r"\t=a", r"\r=a", r"a\nb", "a;'=b"]


def test_a_common_failure_is_cut_short_and_hides_no_other(capsys):
    errors = [Problem(message=f"host {number} is down", reason="Unreachable") for number in range(39)]
    errors.append(Problem(message="no CRDs", reason="NoCRDs"))
    unread = {"agent_namespace": None, "result": None, "reachable": False}
    print_clusters(
        [ContextResult(context=f"c{n}", errors=(e,), **unread) for n, e in enumerate(errors)], None
    )
    table, causes, summary = (part.splitlines() for part in capsys.readouterr().out.split("\n\n"))
    assert (len(table), len(causes), summary) == (41, 11, ["0 of 40 clusters ready; 40 could not be read."])
    assert causes[-2:] == ["NoCRDs: c39: no CRDs", "And 30 more; -o json lists them all."]

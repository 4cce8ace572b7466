import pytest

from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import Problem, in_full
from fleetns._model.reasons import Reason
from fleetns._model.selector import Requirement, Selector
from fleetns._model.text import printable


@pytest.mark.parametrize(
    ("operator", "matches"),
    [
        ("In", [True, False, False]),
        ("NotIn", [False, True, True]),
        ("Exists", [True, True, False]),
        ("DoesNotExist", [False, False, True]),
    ],
)
def test_selectors(operator, matches):
    selector = Selector((Requirement("a", operator, ("1",)), Requirement("b", "DoesNotExist")))
    assert [selector.matches(labels) for labels in ({"a": "1"}, {"a": "2"}, {})] == matches


def test_the_later_of_two_pins_wins():
    pins = Pin(("kube-*",), {"a": "1", "b": "1"}), Pin(("x", "kube-system"), {"a": "2"})
    assert [pinned_labels(name, pins) for name in ("kube-system", "kube")] == [{"a": "2", "b": "1"}, {}]


def test_a_problem_reads_as_one_line_and_its_reason_is_plain_text():
    problem = Problem(
        message="it is bad.",
        remedy="Mend it.\nOr not.",
        reason=Reason.EMPTY,
        namespace="ns",
        file="f",
        line=3,
        field="x",
    )
    assert (in_full(problem), type(problem.reason)) == ("ns: f:3: x: it is bad. Mend it. Or not.", str)


def test_control_characters_are_spelt_out():
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"

import pytest

from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, PREFIX, WARN, fault, is_valid, strictness


@pytest.mark.parametrize("version", ["latest", "v1.0", "v1.30", "v1.999"])
def test_valid_versions(version):
    assert fault(ENFORCE_VERSION, version) is None


@pytest.mark.parametrize("version", ["1.30", "v1.05", "v1.30.1", "v2.0", "", "v1.30\n", "v1." + "9" * 19])
def test_invalid_versions(version):
    assert not is_valid(ENFORCE_VERSION, version)
    assert "not a Pod Security version" in fault(ENFORCE_VERSION, version)[0]


def test_remedies():
    assert fault(ENFORCE, "Restricted")[1] == "Did you mean restricted?"
    assert fault(ENFORCE, "")[1] == "Use one of privileged, baseline, restricted."
    assert fault(f"{PREFIX}enforced", "baseline")[1] == f"Did you mean {ENFORCE}?"
    assert fault("example.com/enforce", "anything") is None


@pytest.mark.parametrize(
    ("label", "rising"),
    [(ENFORCE, ["privileged", "baseline", "restricted"]), (ENFORCE_VERSION, ["v1.9", "v1.30", "latest"])],
)
def test_order(label, rising):
    low, middle, high = (strictness(label, value) for value in rising)
    assert low < middle < high


@pytest.mark.parametrize(
    ("label", "taken_as"), [(ENFORCE, "restricted"), (WARN, "privileged"), (ENFORCE_VERSION, "latest")]
)
def test_an_invalid_value_counts_as_the_server_evaluates_it(label, taken_as):
    assert strictness(label, "nonsense") == strictness(label, taken_as)

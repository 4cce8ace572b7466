from hashlib import sha256

import pytest

from fleetns._model.managers import FLEET, PINS, RESTORED, bundle_manager, is_bystander, split_manager


def test_names_that_fit_are_kept_whole():
    repo, name = "r" * 56, "b" * 63
    assert bundle_manager(repo, name) == f"fleetns/{repo}/{name}"


def test_longer_ones_end_in_a_hash_and_stay_within_the_servers_limit():
    repo, name = "r" * 57, "b" * 64
    hashes = [sha256(each.encode()).hexdigest()[:8] for each in (repo, name)]
    manager = bundle_manager(repo, name)
    assert (manager, len(manager)) == (f"fleetns/{repo[:47]}~{hashes[0]}/{name[:54]}~{hashes[1]}", 128)
    assert bundle_manager(*split_manager(manager)) == manager


@pytest.mark.parametrize(
    ("manager", "parts", "bystander"),
    [
        ("fleetns/repo/web", ("repo", "web"), False),
        (FLEET, None, False),
        (PINS, None, False),
        (RESTORED, None, True),
        ("fleetns/repo", None, True),
        ("other/repo/web", None, True),
    ],
)
def test_whose_a_manager_is(manager, parts, bystander):
    assert (split_manager(manager), is_bystander(manager)) == (parts, bystander)

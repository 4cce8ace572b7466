"""The checks that are pure: Fleet's releases, and a request's age."""

from datetime import UTC, datetime, timedelta

import pytest

from fleetns._doctor.fleet import behaviour
from fleetns._doctor.identity import check_request
from fleetns._doctor.pods import Container


@pytest.mark.parametrize(
    ("reason", "tags"),
    [
        ("FleetAppliesPodSecurity", "v0.8.0 v0.11.9 v0.12.14 v0.13.10 v0.14.5 v0.15.1"),
        ("FleetDropsPodSecurity", "v0.12.15 v0.12.19 v0.13.11 v0.14.6 v0.15.2 0.15.6 v0.16.0 v0.16.1"),
        ("FleetVersionUnknown", "v0.7.1 v0.12.20 v0.13.16 v0.14.11 v0.15.7 v0.16.2 v0.17.0 v1.12.15"),
        ("FleetVersionUnknown", "dev v0.15.2-rc.1"),
    ],
)
def test_what_each_release_of_fleet_does(reason, tags):
    assert {behaviour(tag).remark.reason for tag in tags.split()} == {reason}


@pytest.mark.parametrize(
    ("image", "tag"),
    [("a:5000/b:v1@sha256:00", "v1"), ("a:5000/b", ""), ("b@sha256:00", ""), ("b:v1", "v1")],
)
def test_the_tag_of_an_image(image, tag):
    assert Container({"image": image}, {}).tag == tag


def test_a_request_is_late_only_after_a_while():
    made = datetime(2026, 1, 1, tzinfo=UTC)
    request = {"metadata": {"name": "r", "creationTimestamp": "2026-01-01T00:00:00Z"}}

    def after(seconds):
        return [said.remark.reason for said in check_request(request, made + timedelta(seconds=seconds))]

    assert (after(5), after(60)) == (["RequestUnderWay"], ["NotApproved"])
    request["status"] = {"conditions": [{"type": "Approved", "lastUpdateTime": "2026-01-01T00:01:00Z"}]}
    assert (after(65), after(120)) == (["RequestUnderWay"], ["NotSigned"])
    request["status"]["certificate"] = "issued"
    assert after(120) == []

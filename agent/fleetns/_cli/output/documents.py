"""Results as JSON: every field of the library's types, in camelCase."""

import json
import re
from dataclasses import fields
from functools import cache
from typing import Any

from fleetns._cli.output.changes import merged
from fleetns._model.results import Comparison


def as_json(result: object) -> str:
    document = result
    if isinstance(result, Comparison):
        # The fields of any other diff, with each change naming its clusters.
        changes = [
            {**as_object(each.change), "clusters": each.clusters, "bundles": each.bundles}
            for each in merged(result)
        ]
        document = {"changes": changes, "pending": [], **as_object(result)}
    return json.dumps(document, default=as_object, indent=2)


def as_object(value: Any) -> dict[str, Any]:
    return {_camel(field.name): getattr(value, field.name) for field in fields(value)}


@cache
def _camel(name: str) -> str:
    return re.sub("_(.)", lambda letter: letter[1].upper(), name)

"""An AdmissionReview of a namespace, and its answer. Anyone can send one, so its shape is checked."""

import base64
import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

Patch = list[dict[str, Any]]
"""JSON Patch operations on the namespace."""


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, strict=True)


class Entry(_Part):
    """Of `managedFields`."""

    model_config = ConfigDict(extra="allow")

    manager: str = ""
    operation: str = ""
    subresource: str = ""
    fields_v1: dict[str, dict[str, dict[str, Any]]] = Field(default_factory=dict)


class Metadata(_Part):
    name: str = Field("", max_length=253)
    """Empty where the server is to generate one."""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    managed_fields: list[Entry] = Field(default_factory=list)


class Namespace(_Part):
    kind: Literal["Namespace"] = "Namespace"
    metadata: Metadata


class User(_Part):
    username: str
    uid: str = ""
    groups: list[str] = Field(default_factory=list)
    extra: dict[str, list[str]] = Field(default_factory=dict)


class Options(_Part):
    field_manager: str = ""


class Request(_Part):
    uid: str = Field(max_length=128)
    operation: Literal["CREATE", "UPDATE"]
    user_info: User
    object: Namespace
    old_object: Namespace | None = None
    options: Options | None = None
    dry_run: bool = False

    @property
    def manager(self) -> str:
        """Empty if the request names none."""
        return self.options.field_manager if self.options else ""


class _Review(_Part):
    request: Request


def parse_review(body: bytes) -> Request | None:
    """None for anything but the review of a write to a namespace."""
    try:
        return _Review.model_validate_json(body).request
    except ValidationError:
        return None


def admit(request: Request, patch: Patch, warnings: Sequence[str] = ()) -> bytes:
    response: dict[str, object] = {"uid": request.uid, "allowed": True}
    if patch:
        encoded = base64.b64encode(json.dumps(patch, ensure_ascii=False).encode())
        response |= {"patchType": "JSONPatch", "patch": encoded.decode()}
    if warnings:
        response["warnings"] = warnings
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return json.dumps(review).encode()

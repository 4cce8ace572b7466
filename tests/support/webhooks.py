"""Push deliveries, with the headers and the shape that each git host gives them."""

import base64
import hmac
import json

PROVIDERS = ("github", "gitlab", "gogs", "bitbucket", "bitbucket-server", "azure-devops")
SECRET = {
    "github": "github-secret",
    "gitlab": "gitlab-secret",
    "gogs": "gogs-secret",
    "bitbucket": "0b6f7c0e-52a1-4c5e-9d57-3f1d2a8e4b90",
    "bitbucket-server": "bitbucket-server-secret",
    "azure-username": "azure-user",
    "azure-password": "azure-secret",
}
_COMMIT = "5" * 40


def delivery(provider, url, ref="refs/heads/master", secret=SECRET):
    """The headers and body of a push to `ref`. With `secret=None` it carries no credentials."""
    body = json.dumps(payload(provider, url, ref)).encode()
    return headers(provider, body, secret), body


def payload(provider, url, ref="refs/heads/master"):
    _, kind, name = ref.split("/", 2)
    state = {"type": "tag" if kind == "tags" else "branch", "name": name, "target": {"hash": _COMMIT}}
    return {
        "github": {"ref": ref, "after": _COMMIT, "repository": {"html_url": url}},
        "gogs": {"ref": ref, "after": _COMMIT, "repository": {"html_url": url}},
        "gitlab": {"object_kind": "push", "ref": ref, "checkout_sha": _COMMIT, "project": {"web_url": url}},
        "bitbucket": {
            "push": {"changes": [{"old": None, "new": state}]},
            "repository": {"links": {"html": {"href": url}}},
        },
        "bitbucket-server": {
            "eventKey": "repo:refs_changed",
            "changes": [{"refId": ref, "toHash": _COMMIT, "type": "UPDATE"}],
            "repository": {"links": {"clone": [{"name": "http", "href": url}]}},
        },
        "azure-devops": {
            "eventType": "git.push",
            "resource": {
                "refUpdates": [{"name": ref, "newObjectId": _COMMIT}],
                "repository": {"remoteUrl": url},
            },
        },
    }[provider]


def headers(provider, body, secret=SECRET):
    event = {
        "github": {"X-GitHub-Event": "push"},
        "gogs": {"X-Gogs-Event": "push", "X-Gitea-Event": "push", "X-GitHub-Event": "push"},
        "gitlab": {"X-Gitlab-Event": "Tag Push Hook" if b'"refs/tags/' in body else "Push Hook"},
        "bitbucket": {"X-Event-Key": "repo:push"},
        "bitbucket-server": {"X-Event-Key": "repo:refs_changed"},
        "azure-devops": {"X-VSS-ActivityId": "7d3c1b52-0a4e-4f6b-8c21-9e5f4a3b2c10"},
    }[provider]
    return {"Content-Type": "application/json", **event, **(_proof(provider, body, secret) if secret else {})}


def _proof(provider, body, secret):
    if provider == "azure-devops":
        pair = f"{secret['azure-username']}:{secret['azure-password']}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    signature = hmac.new(secret[provider].encode(), body, "sha256").hexdigest()
    return {
        "github": {"X-Hub-Signature-256": f"sha256={signature}"},
        "gogs": {"X-Gogs-Signature": signature, "X-Hub-Signature-256": f"sha256={signature}"},
        "gitlab": {"X-Gitlab-Token": secret[provider]},
        "bitbucket": {"X-Hook-UUID": secret[provider]},
        "bitbucket-server": {"X-Hub-Signature": f"sha256={signature}"},
    }[provider]

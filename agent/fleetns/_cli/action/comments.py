"""One comment on a pull request, kept up to date through GitHub's REST API."""

import hashlib
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

_AUTHOR = "github-actions[bot]"
_PAGE, _MOST_PAGES = 100, 100
_TIMEOUT = 30
_READ_ONLY = "Grant the job pull-requests: write. On a pull request from a fork, GitHub never does."


class Comments:
    def __init__(self, api_url: str, repository: str, number: int, token: str) -> None:
        self._issues = f"{api_url.rstrip('/')}/repos/{repository}/issues"
        self._comments = f"{self._issues}/{number:d}/comments"
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}

    def keep(self, key: str, text: str, *, create: bool) -> None:
        """Each `key` has a comment of its own. Without `create`, only an earlier one is updated."""
        marker = f"<!-- fleetns {hashlib.sha256(key.encode()).hexdigest()[:16]} -->\n"
        body, earlier = marker + text, self._find(marker)
        if earlier is None and create:
            self._request("POST", self._comments, {"body": body})
        elif earlier and earlier["body"].strip() != body.strip():
            self._request("PATCH", f"{self._issues}/comments/{earlier['id']:d}", {"body": body})

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        """urllib3 reads no proxy from the environment, and no login from a proxy's URL."""
        address = urlsplit(self._issues)
        if proxy_bypass(address.netloc) or not (given := getproxies().get(address.scheme)):
            return urllib3.PoolManager(headers=self._headers)
        proxy = urllib3.util.parse_url(given if "://" in given else f"http://{given}")
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth, "latin-1"))
        return urllib3.ProxyManager(proxy.url, headers=self._headers, proxy_headers=login)

    def _find(self, marker: str) -> Any:
        """Anybody can write the marker, but not as the job."""
        for page in range(1, _MOST_PAGES + 1):
            found = self._request("GET", f"{self._comments}?per_page={_PAGE}&page={page}")
            for comment in found:
                if (comment["user"] or {}).get("login") == _AUTHOR and comment["body"].startswith(marker):
                    return comment
            if len(found) < _PAGE:
                break
        return None

    def _request(self, method: str, url: str, content: object = None) -> Any:
        try:
            # Not again, since a comment may have been made though its reply was lost.
            reply = self._pool.request(method, url, json=content, timeout=_TIMEOUT, retries=False)
            if reply.status < 300:
                return reply.json()
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            message = f"GitHub's API is unreachable or failing ({type(error).__name__})"
            raise FleetnsError(Problem(message=message, reason=Reason.UNREACHABLE)) from None
        remedy = _READ_ONLY if reply.status in (403, 404) else "Run the job again."
        message = f"GitHub's API answered {reply.status}"
        raise FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.API_ERROR))

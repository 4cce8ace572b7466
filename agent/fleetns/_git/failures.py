"""Turns what git printed into a cause and a remedy."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

FILTER_IGNORED = "warning: filtering not recognized by server, ignoring"


class Cause(Enum):
    """A pattern in git's messages, what it means and what to do. The first that matches counts."""

    DISK_FULL = (
        r"(?m)^(?!remote:|fatal: remote).*(no space left on device|disk quota exceeded|out of diskspace)",
        "the disk is full",
        "Free some space, or give fleetns a larger scratch volume.",
    )
    NO_REF = (
        r"couldn't find remote ref",
        "the remote has no such branch or tag",
        "Check the branch or revision. A GitRepo that names neither follows master.",
    )
    NO_COMMIT = (
        r"not our ref|unadvertised object",
        "the remote does not offer that commit",
        "Check the revision, and that it has been pushed.",
    )
    REDIRECT = (
        r"returned error: 30\d",
        "the server redirects to an address that the credentials are not meant for",
        "Use the repository's present URL.",
    )
    NO_USER = (
        r"no user exists for uid",
        "ssh will not run under a uid that has no passwd entry",
        "Install nss_wrapper (libnss-wrapper on Debian), or add the user to /etc/passwd.",
    )
    NO_SSH = (
        r"ssh: (command )?not found|cannot run ssh",
        "ssh is not installed",
        "Install an OpenSSH client.",
    )
    HOST_KEY = (
        r"host key verification failed",
        "the server's SSH host key is unknown or has changed",
        "Verify the key, then add it to known_hosts (in the Secret, if there is one).",
    )
    BAD_KEY = (
        r"load key .*(libcrypto|invalid format|passphrase)",
        "the SSH private key cannot be read",
        "Put a whole private key, without a passphrase, in the Secret's ssh-privatekey.",
    )
    REFUSED = (
        r"authentication failed|could not read (username|password)|permission denied \(|error: 40[13]",
        "the server wants other credentials",
        "Check the URL, and that the Secret (clientSecretName) holds credentials that may read it.",
    )
    CERTIFICATE = (
        r"certificate (verif|problem|subject|file)|ssl ca cert|error setting certificate",
        "the server's TLS certificate could not be verified",
        "Check the host name, and put the certificate of its authority in caBundle.",
    )
    NO_REPOSITORY = (
        r"repository .*not found|does not appear to be a git repository|is this a git repository",
        "there is no repository at that address",
        "Check the URL. Some servers also answer so when the credentials may not read it.",
    )
    UNREACHABLE = (
        r"unable to access 'http|ssh: |tunnel failed|unable to (connect|look up)"
        r"|connection (closed|reset|timed out)",
        "the server is unreachable or failing",
        "Check the URL, the network and the server.",
    )
    DUBIOUS_OWNER = (
        r"dubious ownership",
        "git does not trust a checkout that belongs to another user",
        "Run fleetns as its owner, or add it to git's safe.directory.",
    )
    UNKNOWN = ("", "git failed", "Check that `git clone --depth 1` works with the same URL and credentials.")

    def __init__(self, pattern: str, meaning: str, remedy: str) -> None:
        self.pattern = pattern
        self.meaning = meaning
        self.remedy = remedy


class FetchError(FleetnsError):
    """`cause` is set where git, or the disk under it, failed by itself."""

    def __init__(self, message: str, remedy: str, cause: Cause | None = None) -> None:
        super().__init__(Problem(message=message, remedy=remedy, reason=Reason.FETCH_FAILED))
        self.cause = cause


def git_failed(stderr: str, secrets: Iterable[str] = ()) -> FetchError:
    # Part of this text is the server's: it may echo a credential, be endless, or address the terminal.
    for secret in filter(None, secrets):
        stderr = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", stderr)
    lines = [line[:1000] for line in stderr.splitlines() if line.strip() not in ("", FILTER_IGNORED)][-50:]
    cause = next(cause for cause in Cause if re.search(cause.pattern, "\n".join(lines), re.IGNORECASE))
    line = next((line for line in lines if re.search(cause.pattern, line, re.IGNORECASE)), "")
    if cause is Cause.UNKNOWN:
        line = " ".join(lines[-4:])
    quoted = "".join(filter(str.isprintable, line.removeprefix("fatal: ")))[:300].strip(" .")
    return FetchError(f"{cause.meaning} ({quoted})" if quoted else cause.meaning, cause.remedy, cause)


@contextmanager
def system_failures() -> Iterator[None]:
    """Turns an OSError into a FetchError."""
    try:
        yield
    except OSError as error:
        if re.search(Cause.DISK_FULL.pattern, str(error), re.IGNORECASE):
            raise git_failed(str(error)) from error
        remedy = "Check that the scratch directory is writable and no system limit is reached."
        raise FetchError(str(error), remedy) from error


@contextmanager
def trying_to(action: str) -> Iterator[None]:
    """Names the action in any failure."""
    try:
        with system_failures():
            yield
    except FetchError as error:
        (problem,) = error.problems
        raise FetchError(f"cannot {action}: {problem.message}", problem.remedy, error.cause) from None

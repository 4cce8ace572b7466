"""Previews a pull request as annotations, as the job's summary, and as one comment."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

import fleetns
from fleetns._cli.action.base import base_of_pull_request
from fleetns._cli.action.comments import Comments
from fleetns._cli.commands import CONDITIONS, FAILED, exit_code
from fleetns._cli.output.github import annotations, notice
from fleetns._cli.output.markdown import as_markdown
from fleetns._cli.output.summary import summary
from fleetns._model.problems import usage


def main() -> int:
    token = os.environ.pop("FLEETNS_TOKEN", "")  # Or git would inherit it.
    source, fail_on = _input("source") or ".", re.findall(r"[^\s,]+", _input("fail-on")) or CONDITIONS[:1]
    try:
        _check(fail_on)
        result = fleetns.compare(
            source,
            base=_input("base") or base_of_pull_request(Path(source)),
            config=_lines("config"),
            paths=_lines("paths"),
            name=_input("name") or None,
        )
    except fleetns.FleetnsError as error:
        result = fleetns.Comparison(errors=error.problems)
    click.echo("\n".join([*annotations(result, source), summary(result)]))
    report = f"## Namespace labels and annotations\n\n{as_markdown(result)}\n"
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as job_summary:
        job_summary.write(report)
    if _input("comment").lower() == "true" and not _is_privileged():
        is_news = bool(result.changes or result.warnings or result.errors or result.unchecked)
        _comment(report, token, is_news=is_news)
    return exit_code(result, fail_on)


def _input(name: str) -> str:
    return os.environ.get(f"FLEETNS_{name.upper().replace('-', '_')}", "").strip()


def _lines(name: str) -> list[str]:
    return [line.strip() for line in _input(name).splitlines() if line.strip()]


def _is_privileged() -> bool:
    return os.environ.get("GITHUB_EVENT_NAME") == "pull_request_target"


def _check(fail_on: Sequence[str]) -> None:
    if _is_privileged():
        message = "pull_request_target would give a fork's files a job that holds secrets"
        raise usage(message, "Run the action on pull_request.")
    if unknown := [each for each in fail_on if each not in CONDITIONS]:
        raise usage(f"fail-on has no condition {unknown[0]!r}", f"Use {', '.join(CONDITIONS)}.")
    if _input("comment").lower() not in ("", "true", "false"):
        raise usage(f"comment is {_input('comment')!r}", "Use true or false.")


def _comment(report: str, token: str, *, is_news: bool) -> None:
    """The summary has the report already, so a failure here does not fail the job."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if number := event.get("pull_request", {}).get("number"):
        comments = Comments(os.environ["GITHUB_API_URL"], os.environ["GITHUB_REPOSITORY"], number, token)
        try:
            comments.keep(_input("comment-key"), report, create=is_news)
        except fleetns.FleetnsError as error:
            click.echo(notice(f"The comment is not up to date: {error}"))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception:  # Exit code 1 is for the conditions of fail-on.
        sys.excepthook(*sys.exc_info())
        sys.exit(FAILED)

"""An audit in each form, for one cluster or many."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import click

from fleetns._cli.output.audits import markdown, spreadsheet, text
from fleetns._cli.output.audits.blockers import in_common
from fleetns._cli.output.documents import as_json, as_object
from fleetns._cli.output.text import Printer
from fleetns._model.audits import Audit
from fleetns._model.contexts import ContextResult
from fleetns._model.problems import Problem


def audit_of(cluster: ContextResult[Audit]) -> Audit:
    return cluster.result or Audit(errors=cluster.errors)


def print_audit(audit: Audit, output: str, context: str = "") -> None:
    if output == "json":
        click.echo(as_json(audit))
    elif output == "csv":
        click.echo(spreadsheet.as_csv({context: audit}), nl=False)
    elif output == "markdown":
        click.echo(markdown.of_one(audit))
    else:
        Printer().echo(text.of_one(audit))
    Printer().problems(_each_remedy_once(audit.warnings), _each_remedy_once(audit.errors))


def print_clusters(clusters: Sequence[ContextResult[Audit]], output: str) -> None:
    audits = {each.context: audit_of(each) for each in clusters}
    if output == "json":
        rows = [{"context": c.context, "reachable": c.reachable, **as_object(audit_of(c))} for c in clusters]
        click.echo(as_json({"clusters": rows}))
    elif output == "csv":
        click.echo(spreadsheet.as_csv(audits), nl=False)
    elif output == "markdown":
        click.echo(markdown.of_many(audits))
    else:
        Printer().echo(text.of_many(audits))
    together = in_common(audits)
    Printer().problems(_each_remedy_once(together.warnings), _each_remedy_once(together.errors))


def _each_remedy_once(problems: Sequence[Problem]) -> list[Problem]:
    """A repo of thirty charts needs to be told only once what to do about them."""
    return [
        replace(problem, remedy="") if following and following.remedy == problem.remedy else problem
        for problem, following in zip_longest(problems, problems[1:])
    ]

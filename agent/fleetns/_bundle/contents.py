"""Reads the files of one repo's bundles whole, and says which it leaves out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fleetns._bundle.discovery import Candidate
from fleetns._bundle.files import Files, Limit, LimitError, join
from fleetns._bundle.listing import Listing, is_template
from fleetns._bundle.resources import has_resources
from fleetns._model.contents import Contents, File
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.tree import Kind, Tree
from fleetns._model.unreadable import unreadable

MAX_FILE_BYTES = 16 << 20

_RENDER = "To check it, render it and give the result to `fleetns audit -f`."


class ContentsReader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files = Files(tree, {})

    def read(
        self, candidate: Candidate, overlays: tuple[str, ...], *, is_plain: bool, is_confined: bool
    ) -> Contents:
        """Never raises: problems are part of the result."""
        directory, name = candidate.directory.path, candidate.file
        options = name if name and candidate.is_options else ""
        contents = Contents(fleet_file=None, fleet_deploys=True, is_confined=is_confined)
        try:
            contents = replace(contents, fleet_file=self._file(directory, name) if name else None)
            if not is_plain:
                left_out = _left_out(join(directory, name or ""), "its chart or kustomization")
                return replace(contents, warnings=(left_out,))
            fleet_deploys = has_resources(self._files, directory, {"fleet.yaml", options})
            found = list(self._manifests(directory, Listing(self._tree, directory, overlays), name))
        except LimitError as error:
            return replace(contents, errors=unreadable(directory, str(error), "Give --path.").problems)
        except FleetnsError as error:
            return replace(contents, errors=error.problems)
        problems = [each for each in found if isinstance(each, Problem)]
        return replace(
            contents,
            fleet_deploys=fleet_deploys,
            manifests=tuple(each for each in found if isinstance(each, File)),
            warnings=tuple(each for each in problems if each.reason == Reason.NOT_CHECKED),
            errors=tuple(each for each in problems if each.reason != Reason.NOT_CHECKED),
        )

    def with_overlays(self, contents: Contents, candidate: Candidate, overlays: Iterable[str]) -> Contents:
        others = [self.read(candidate, (each,), is_plain=True, is_confined=False) for each in overlays]
        files = {file for each in others for file in each.manifests}.difference(contents.manifests)
        return replace(contents, in_other_overlays=tuple(sorted(files)))

    def _manifests(self, directory: str, listing: Listing, besides: str | None) -> Iterator[File | Problem]:
        if not listing.is_whole:
            yield from unreadable(directory, "it holds too many files", "Split the bundle.").problems
        if listing.rendered_by:
            what = "this chart" if listing.rendered_by == "Chart.yaml" else "this kustomization"
            yield _left_out(join(directory, listing.rendered_by), what)
        for name in listing.patched:
            yield _left_out(join(directory, name), "this file, which an overlay patches,")
        for name in sorted(listing.manifests.keys() - {besides}):
            try:
                file = self._file(directory, name)
            except FleetnsError as error:
                yield from error.problems
            else:
                yield _left_out(file.path, "this template") if is_template(name, file.content) else file

    def _file(self, directory: str, name: str) -> File:
        place = self._files.find(directory, name)
        if place is None or place.entry.kind is not Kind.FILE:
            raise unreadable(join(directory, name), "it does not lead to a file", "Mend or remove the link.")
        self._files.spend(Limit.MANIFEST_BYTES, 0)  # Once past the limit, nothing more is read.
        content = self._tree.read(place.path, MAX_FILE_BYTES)
        self._files.spend(Limit.MANIFEST_BYTES, len(content))
        return File(place.path, content)


def _left_out(path: str, what: str) -> Problem:
    return Problem(message=f"{what} is not checked", remedy=_RENDER, reason=Reason.NOT_CHECKED, file=path)

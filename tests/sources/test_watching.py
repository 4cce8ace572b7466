import shutil
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from fleetns._sources import watching
from tests.git.helpers import push, until
from tests.support.repos import Repo


@contextmanager
def watcher(paths, file):
    """Yields what `file` held at each call, which is all that a real caller would learn."""
    seen, stop = [], threading.Event()

    def changed():
        text = None
        with suppress(OSError):
            text = file.read_text()
        seen.append(text)

    thread = threading.Thread(target=watching.watch_paths, args=(lambda: paths, changed, stop), daemon=True)
    thread.start()
    try:
        until(lambda: seen)
        yield seen
    finally:
        stop.set()
        thread.join(30)
    assert not thread.is_alive()


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def point(link, target):
    link.with_name("next").symlink_to(target)
    link.with_name("next").replace(link)


@pytest.mark.parametrize("watched", ["root", "root/deep/file"])
def test_edits_renames_and_a_path_that_comes_and_goes(tmp_path, watched):
    file = tmp_path / "root/deep/file"
    with watcher([tmp_path / watched], file) as seen:
        for text in ("created", "edited"):
            write(file, text)
            until(lambda text=text: seen[-1] == text)
        write(file.with_suffix(".swp"), "renamed")
        file.with_suffix(".swp").replace(file)
        until(lambda: seen[-1] == "renamed")
        shutil.rmtree(tmp_path / "root")
        until(lambda: seen[-1] is None)
        for text in ("back", "edited again"):
            write(file, text)
            until(lambda text=text: seen[-1] == text)


def test_a_directory_replaced_at_once_is_still_watched(tmp_path):
    file = tmp_path / "root/deep/file"
    write(file, "first")
    with watcher([tmp_path / "root"], file) as seen:
        shutil.rmtree(tmp_path / "root")
        for text in ("second", "third"):
            write(file, text)
            until(lambda text=text: seen[-1] == text)


def test_git_syncs_swap(tmp_path):
    for name in "abc":
        write(tmp_path / ".worktrees" / name / "file", name)
    link = tmp_path / "current"
    point(link, ".worktrees/a")
    with watcher([link], link / "file") as seen:
        for name in "bc":
            point(link, f".worktrees/{name}")
            until(lambda name=name: seen[-1] == name)


@pytest.mark.parametrize("watched", ["mount", "mount/config.yaml"])
def test_a_configmaps_swap(tmp_path, watched):
    mount = tmp_path / "mount"
    write(mount / "..1/config.yaml", "1")
    point(mount / "..data", "..1")
    (mount / "config.yaml").symlink_to("..data/config.yaml")
    with watcher([tmp_path / watched], mount / "config.yaml") as seen:
        for version in (2, 3):
            write(mount / f"..{version}/config.yaml", str(version))
            point(mount / "..data", f"..{version}")
            shutil.rmtree(mount / f"..{version - 1}")
            until(lambda version=version: seen[-1] == str(version))


def test_git_and_readers_are_ignored_and_new_paths_are_taken_up(tmp_path):
    repo = Repo(tmp_path / "repo")
    push(repo, "one")
    paths, file = [repo.path], tmp_path / "other/file"
    write(file, "other")
    with watcher(paths, file) as seen:
        repo.commit()
        (repo.path / "app/fleet.yaml").read_text()
        time.sleep(0.5)
        assert len(seen) == 1
        paths.append(file.parent)
        until(lambda: len(seen) == 2)
        write(file, "edited")
        until(lambda: seen[-1] == "edited")


def test_without_kernel_events_it_polls(tmp_path, monkeypatch):
    def exhausted(*paths, force_polling, **options):
        if not force_polling:
            raise OSError("OS file watch limit reached")
        yield from real(*paths, force_polling=force_polling, **options)

    real = watching.watch
    monkeypatch.setattr(watching, "watch", exhausted)
    monkeypatch.setattr(watching, "_POLL_MS", 50)
    file = tmp_path / "root/deep/file"
    file.parent.mkdir(parents=True)
    with watcher([tmp_path / "root"], file) as seen:
        until(lambda: len(seen) == 2)
        write(file, "created")
        until(lambda: seen[-1] == "created")

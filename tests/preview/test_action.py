"""action.yml, run as a runner would run it, against a stand-in for GitHub's API."""

import json
import re
import shutil
import subprocess
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from fleetns.testing import find_program
from tests.preview.helpers import borrowing_dependencies, git_repo, selector, write
from tests.support.repos import Repo, git_environment
from tests.support.scene import ENFORCE, ROOT, Run

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "ghs_hunter2"
BOT = {"login": "github-actions[bot]"}


class Api(BaseHTTPRequestHandler):
    """The comments of pull request 7."""

    def answer(self):
        server, url = self.server, urlsplit(self.path)
        given = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.methods.append(self.command)
        if self.headers["Proxy-Authorization"] != server.proxy_login:
            return 407, {}
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}
        if self.command != "GET" and server.is_read_only:
            return 403, {"message": "Resource not accessible by integration"}
        match self.command, url.path.removeprefix("/repos/shop/fleet/issues/").split("/"):
            case "GET", ["7", "comments"]:
                size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
                return 200, server.comments[size * (page - 1) : size * page]
            case "POST", ["7", "comments"]:
                server.comments.append({"id": len(server.comments), "user": BOT, **given})
                return 201, server.comments[-1]
            case "PATCH", ["comments", number]:
                server.comments[int(number)] |= given
                return 200, server.comments[int(number)]
        return 404, {}

    def reply(self):
        status, content = self.answer()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_POST = do_PATCH = reply  # noqa: N815


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.comments, server.methods, server.is_read_only, server.proxy_login = [], [], False, None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Job:
    def __init__(self, origin, directory, api):
        self.origin, self.temp, self.summary = origin, directory, directory / "summary.md"
        (directory / "event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
        self.variables = git_environment() | {
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_API_URL": f"http://127.0.0.1:{api.server_port}",
            "GITHUB_BASE_REF": "master",
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(directory / "event.json"),
            "GITHUB_REF": "refs/pull/7/merge",
            "GITHUB_REPOSITORY": "shop/fleet",
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "RUNNER_TEMP": str(directory),
        }

    def push(self, ref="refs/pull/7/merge"):
        """Commits to the pull request, makes the trial merge, and checks out as actions/checkout does."""
        origin = self.origin
        origin.commit()
        origin.git("switch", "--detach", "master")
        origin.git("merge", "--no-ff", "--no-edit", "topic")
        origin.git("update-ref", "refs/pull/7/merge", "HEAD")
        self.variables["GITHUB_SHA"] = origin.git("rev-parse", "HEAD")
        origin.git("switch", "topic")
        shutil.rmtree(self.temp / "workspace", ignore_errors=True)
        workspace = Repo(self.temp / "workspace")
        workspace.git("remote", "add", "origin", origin.url)
        workspace.git("fetch", "--depth=1", "origin", ref)
        workspace.git("switch", "--detach", "FETCH_HEAD")

    def run(self, code, *, install=False, **inputs):
        values = {
            f"inputs.{k}": inputs.get(k.replace("-", "_"), v["default"]) for k, v in ACTION["inputs"].items()
        }
        values["github.token"] = TOKEN
        self.summary.write_text("")
        if not install and not (self.temp / "fleetns").exists():
            (self.temp / "fleetns").symlink_to(sys.prefix)
        for step in ACTION["runs"]["steps"][0 if install else 1 :]:
            given = {k: re.sub(r"\$\{\{ (.*?) }}", lambda m: values[m[1]], v) for k, v in step["env"].items()}
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(
                shell, cwd=self.temp / "workspace", env=self.variables | given, capture_output=True, text=True
            )
            run = Run(done.returncode, done.stdout, done.stderr)
            assert "Traceback" not in run.err and TOKEN not in run.text + self.summary.read_text(), run.text
        assert run.code == code, run.text
        return run


@pytest.fixture
def job(repo, tmp_path, api):
    repo.bundle("apps/web", "web", {ENFORCE: "restricted"})
    write(repo, "fleet config/shop.yaml", git_repo("shop", selector(env="prod"), paths=["apps"]))
    repo.commit()
    repo.bundle("apps/db", "db", {"theirs": "1"})
    repo.commit()
    repo.git("switch", "--create", "topic", "HEAD^")
    repo.bundle("apps/web", "web", {ENFORCE: "baseline"})
    return Job(repo, tmp_path, api)


@pytest.mark.parametrize("ref", ["refs/pull/7/merge", "topic"])
def test_a_shallow_checkout_gets_annotations_and_a_summary_and_no_request_is_made(job, api, ref):
    job.push(ref)
    out = job.run(1, config="\nfleet config\n").out
    assert out.startswith("::warning file=apps/web/fleet.yaml,line=3,title=fleetns weakening::")
    summary = job.summary.read_text()
    assert "| `restricted` | `baseline` | **weakening** | `env=prod` |" in summary
    assert "theirs" not in summary and not api.methods


def test_one_comment_is_kept_up_to_date_among_other_peoples(job, api, repo):
    job.push()
    job.run(0, comment="true", fail_on="warning, never")
    (ours,) = api.comments
    assert ours["body"].endswith(job.summary.read_text())
    copies = [
        {"id": n, "user": {"login": "visitor"} if n else None, "body": ours["body"]} for n in range(120)
    ]
    api.comments[:] = [*copies, ours | {"id": 120}]
    job.run(1, comment="true")
    assert api.methods == ["GET", "POST", "GET", "GET"]
    repo.bundle("apps/web", "web", {ENFORCE: "restricted"})
    job.push()
    job.run(0, comment="true")
    job.run(0, comment="true", comment_key="a step with nothing to say")
    assert (
        [each["id"] for each in api.comments if "No changes" in each["body"]]
        == [120]
        == [len(api.comments) - 1]
    )


def test_a_fork_gets_its_preview_and_none_of_its_files_is_run(job, api, repo):
    api.is_read_only = True
    for name in ("fleetns/__init__.py", "yaml.py", "sitecustomize.py"):
        repo.write(name, "open('ran', 'w')")
    job.push()
    out = job.run(0, comment="true", fail_on="never", comment_key="$(touch ran) -->").out
    assert "The comment is not up to date: GitHub's API answered 403" in out
    assert "weakening" in job.summary.read_text() and not (job.temp / "workspace/ran").exists()


@pytest.mark.parametrize(
    ("scheme", "works"), [("http://", True), ("", True), ("socks5://", False)], ids=["http", "bare", "socks"]
)
def test_the_comment_goes_through_a_runners_proxy_and_never_fails_the_job(job, api, scheme, works):
    """The stand-in is its own proxy."""
    api.proxy_login = f"Basic {b64encode(b'runner:s3cret@').decode()}"
    proxy = f"{scheme}runner:s3cret%40@127.0.0.1:{api.server_port}"
    job.variables |= {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
    job.push()
    run = job.run(0, comment="true", fail_on="never")
    assert (len(api.comments), "not up to date" in run.out) == (works, not works)
    assert "s3cret" not in run.text


@pytest.mark.long
def test_an_error_that_stops_it_is_reported_everywhere(job, api):
    job.push()
    assert job.run(2, comment="true", config="missing").out.startswith("::error file=missing,")
    assert "cannot be read" in api.comments[0]["body"] and "No changes" not in api.comments[0]["body"]
    assert "no condition 'weaking'" in job.run(2, fail_on="weaking").out
    job.variables["GITHUB_EVENT_NAME"] = "pull_request_target"
    assert "Run the action on pull_request" in job.run(2, comment="true").out
    assert "cannot be read" in api.comments[0]["body"]


@pytest.mark.long
def test_outside_a_pull_request_it_needs_a_base(job):
    job.push()
    job.variables |= {"GITHUB_BASE_REF": "", "GITHUB_EVENT_NAME": "push"}
    assert "give the input base" in job.run(2).out
    job.run(0, base="HEAD")


@pytest.mark.long
def test_it_installs_itself(job, repo):
    for name in ("venv.py", "pip.py"):
        repo.write(name, "open('ran', 'w')")
    job.push()
    python = job.temp / "python"
    site = f'"$RUNNER_TEMP"/fleetns/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages'
    borrowed = borrowing_dependencies()
    lend = f"echo {borrowed.pop('PYTHONPATH')} > {site}/borrowed.pth"
    python.write_text(f'#!/bin/sh\n{sys.executable} "$@" && {lend}\n')
    python.chmod(0o755)
    job.variables |= borrowed
    assert "weakening" in job.run(1, install=True, python=str(python)).out
    assert list((job.temp / "fleetns").rglob("_cli/action")) and not (job.temp / "workspace/ran").exists()


def test_actionlint_passes_the_example_and_the_actions_own_steps(repo):
    """It reads no steps of a composite action, so they are also given to it as a workflow's."""
    example = (ROOT / "examples/github-workflow.yml").read_text()
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}
    shutil.copy(ROOT / "action.yml", repo.path)
    repo.write(".github/workflows/example.yml", example.replace("uses: example/fleetns@main", "uses: ./"))
    write(
        repo,
        ".github/workflows/steps.yml",
        {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": steps}},
    )

    def actionlint():
        return subprocess.run([find_program("actionlint")], cwd=repo.path, capture_output=True, text=True)

    assert (actionlint().stdout, actionlint().returncode) == ("", 0)
    assert not any("${{" in step["run"] for step in steps["steps"])
    repo.write("action.yml", (ROOT / "action.yml").read_text().replace("  config:\n", "  other:\n"))
    assert 'input "config" is not defined' in actionlint().stdout

"""Prints the table on stdout, as Markdown, and each row on stderr as it is measured. Needs Linux."""

import argparse
import gc
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks import beside_fleet, bounds, cpu
from benchmarks.suite import EXTRAS, VARIANTS, WORKS, Suite
from benchmarks.table import markdown
from fleetns.testing import find_program

_NAMES = """\
names for --only:
  first, sync, same   `sync`: with no ledger yet, with all changed, with none changed
  diff                with none changed
  push, one, drift    the sidecar: all changed, one changed, a foreign edit
  plain, impersonated, repos
                      narrow those seven to one repo, one repo and a service account, or repos of 10 bundles
  cpu                 the CPU seconds of the client and of the servers, for `sync` and its peers
  memory, idle        of the sidecar
  contexts            `status --contexts` on 40 contexts
  shield              the webhook's update reviews, during a push that changes every bundle
  audit               `audit` of ten pods in each namespace: time and memory
  fleet               commit to label, and memory, beside the real Fleet in FLEETNS_TEST_FLEET, with at most
                      100 bundles
  large               ten times the bundles: time and memory. It runs only when named
  bounds              hanging hosts, huge inputs and slow namespaces. It runs only when named, and so does
                      each of its cases:
{cases}
"""
_USUAL = {"plain": set(WORKS), "impersonated": {"sync", "push"}, "repos": {"sync", "push", "one"}}
_METHOD = """\
Times are medians, with their range and sample count. fleetns and its peer take turns, each on its own
control plane (etcd without fsync, audit log on) with the same namespaces, keys and count of field
managers. Git is served over HTTP. Everything shares the cores above. The CRDs are installed."""


def main():
    options = _options()
    only = set(options.only or {*WORKS, *EXTRAS} - {"large", "bounds"})
    works = only & set(WORKS) or (set(WORKS) if only & set(VARIANTS) else set())
    suite = Suite(options.bundles, options.repeats, options.profile)
    setting, start = _setting(), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the sidecars and files go too.
    gc.disable()  # The audit events pile up, and a walk over them would land in somebody's sample.
    for name in [name for name in VARIANTS if name in only] or VARIANTS:
        if chosen := works if name in only else works & _USUAL[name]:
            suite.variant(name, chosen)
            gc.collect()
    if "cpu" in only:
        suite.add_all(cpu.rows(options.bundles, options.repeats))
    if only & {"memory", "idle"}:
        suite.at_rest(only)
    if "contexts" in only:
        suite.contexts()
    if "shield" in only:
        suite.shield()
    if "audit" in only:
        suite.audit()
    if "fleet" in only:
        suite.add_all(beside_fleet.rows(options.bundles, options.repeats))
    if "large" in only:
        suite.large()
    for name, case in bounds.cases().items():
        if only & {"bounds", name}:
            suite.add_all(case())
    print(f"measured in {time.monotonic() - start:.0f} s\n", file=sys.stderr)
    method = [_METHOD, beside_fleet.__doc__.strip()] if "fleet" in only else [_METHOD]
    print(setting, *method, markdown(suite.rows), sep="\n\n")


def _options():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=_NAMES.format(cases=textwrap.indent(textwrap.fill(", ".join(bounds.cases()), 84), " " * 22)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    names = [*WORKS, *VARIANTS, *EXTRAS, *bounds.cases()]
    parser.add_argument("--only", nargs="+", choices=names, metavar="NAME")
    parser.add_argument("--bundles", type=int, default=1000, metavar="N", help="default: 1000")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="for py-spy's profiles of extra runs")
    options = parser.parse_args()
    if options.bundles < 10 or options.repeats < 1:
        parser.error("it takes at least 10 bundles and 1 repeat")
    if options.profile:
        if not shutil.which("py-spy"):
            parser.error("--profile needs py-spy on PATH")
        options.profile.mkdir(parents=True, exist_ok=True)
    return options


def _setting():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    programs = {
        "kube-apiserver": [find_program("kube-apiserver"), "--version"],
        "etcd": [find_program("etcd"), "--version"],
        "kubectl": [find_program("kubectl"), "version", "--client"],
        "git": ["git", "--version"],
    }
    versions = {"fleetns": version("fleetns"), "Python": platform.python_version()}
    for name, command in programs.items():
        versions[name] = re.search(r"\d+\.\d+\.\d+", subprocess.check_output(command, text=True))[0]
    return (
        f"- Hardware: {len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{gibibytes:.0f} GiB, Linux; load average {os.getloadavg()[0]:.1f} at the start\n"
        f"- Versions: {', '.join(' '.join(pair) for pair in versions.items())}"
    )


if __name__ == "__main__":
    main()

"""Finds the programs of a control plane, and installs them from conda-forge on first use."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KUBERNETES = "1.34.3"
_PACKAGES = {
    "actionlint": ("actionlint", "1.7.12"),
    "etcd": ("etcd", "3.4.16"),
    "gitea": ("gitea", "1.25.5"),
    "helm": ("kubernetes-helm", "3.19.0"),
    "kube-apiserver": ("kubernetes-server", KUBERNETES),
    "kube-controller-manager": ("kubernetes-server", KUBERNETES),
    "kubectl": ("kubernetes-client", KUBERNETES),
    "kustomize": ("kustomize", "5.8.1"),
}


class ControlPlaneError(Exception):
    """The control plane could not be installed, started or reached. The text says why."""


def missing_extra(module: str) -> ControlPlaneError:
    return ControlPlaneError(
        f"the throwaway control plane needs {module}, which is not installed. "
        "Install fleetns with its extra `sandbox`."
    )


def find_program(name: str) -> Path:
    """Of etcd, kube-apiserver, kube-controller-manager, kubectl, helm, kustomize, gitea or actionlint.

    A program in the directory `KUBEBUILDER_ASSETS` wins. Any other is installed in the user's cache.
    """
    if name not in _PACKAGES:
        raise ControlPlaneError(f"{name!r} is not a known program. Choose one of {', '.join(_PACKAGES)}.")
    return find_version(name, _PACKAGES[name][1])


def find_version(name: str, version: str) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise ControlPlaneError(f"{version!r} is not a version of {name}. Give one such as {KUBERNETES}.")
    if (assets := os.environ.get("KUBEBUILDER_ASSETS")) and (found := shutil.which(name, path=assets)):
        return Path(found).absolute()

    package, _ = _PACKAGES[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fleetns"
    prefix = cache / "programs" / f"{package}-{version}"
    try:
        _install_once(package, version, prefix)
    except OSError as error:
        raise ControlPlaneError(
            f"cannot install {name} in {cache}: {error}. Set XDG_CACHE_HOME to a writable directory."
        ) from error
    return prefix / "bin" / name


def _install_once(package: str, version: str, prefix: Path) -> None:
    # Conda packages embed their prefix, so a marker stands in for an atomic rename.
    complete = prefix / ".complete"
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        # On a thread of its own, because the caller's may already run an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(package, version, prefix)).result()
        complete.touch()


async def _install(package: str, version: str, prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError as error:
        raise missing_extra("py-rattler") from error

    remedy = "set KUBEBUILDER_ASSETS to a directory that holds the programs."
    try:
        records = await rattler.solve(
            ["conda-forge"], [f"{package}=={version}"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)
    except SolverError as error:
        raise ControlPlaneError(
            f"conda-forge has no build of {package} {version} for {platform.system()} on "
            f"{platform.machine()}. Use Linux on x86_64, or {remedy}"
        ) from error
    except Exception as error:  # rattler's errors share no base class
        raise ControlPlaneError(
            f"cannot install {package} {version} from conda-forge: {error}. Check the network, or {remedy}"
        ) from error

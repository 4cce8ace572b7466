"""A real, throwaway Kubernetes control plane for tests: etcd and kube-apiserver, with no Docker.

It needs the extra `sandbox`.
"""

from fleetns.testing._plane import ControlPlane, Response
from fleetns.testing._programs import ControlPlaneError, find_program

__all__ = ["ControlPlane", "ControlPlaneError", "Response", "find_program"]

"""The one exception of the test control plane."""


class ControlPlaneError(Exception):
    """The control plane could not be installed, started or reached. The text says why."""


def missing_extra(module: str) -> ControlPlaneError:
    return ControlPlaneError(
        f"the throwaway control plane needs {module}, which is not installed. "
        "Install fleetns with its extra `sandbox`."
    )

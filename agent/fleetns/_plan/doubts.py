"""The holds that arise in the namespace or the ledger, and not in a source."""

from fleetns._model.holds import Hold

UNKNOWN_ACCOUNT = Hold(
    cause="the ledger has no record of the account that wrote it, and any other may have more rights",
    remedy="With a git source, give the repo that account in its GitRepo or with --service-account.",
    repairs=False,
)
UNKNOWN_DEBT = Hold(
    cause="the ledger in kube-system may have a value to give back, and fleetns may not read it",
    remedy="Run `fleetns sync` as somebody who may list ConfigMaps there, or grant that and restart.",
    repairs=False,
)
FROM_BACKUP = Hold(
    cause="it was the bundle's, but the server no longer records that, as after a restore from a backup",
    remedy="Declare it again, if it should stay.",
    repairs=False,
)


def being_taken_over(bundle: str) -> Hold:
    cause = f"bundle {bundle} may be taking it over, but cannot yet"
    return Hold(cause=cause, remedy="Mend or resume that bundle, or drop the key there too.")


def set_by_helm(restore: str) -> Hold:
    remedy = f"Once that stops, it returns to {restore}."
    return Hold(cause="a Helm release sets it too", remedy=remedy, repairs=False)

"""The fleetns command."""

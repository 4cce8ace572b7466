"""Measures fleetns beside kubectl and bare requests. Run `python -m benchmarks --help` from the root."""

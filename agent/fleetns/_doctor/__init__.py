"""Checks of a cluster's set-up, each with its fix."""

"""Git remotes and checkouts, through GitPython."""

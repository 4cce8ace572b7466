"""Git hosts and repos that are slow, large or many."""

CASES = ()

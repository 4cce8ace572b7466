"""Fleet files and Fleet objects that are large or many."""

CASES = ()

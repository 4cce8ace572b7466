"""From a repository's files to declarations, as Fleet reads them. Pure."""

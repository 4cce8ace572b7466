"""Where files come from: directories and git remotes."""

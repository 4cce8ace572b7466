"""Where the desired state comes from: one interface, with git, directories and Fleet behind it."""

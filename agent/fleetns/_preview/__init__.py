"""What a pull request changes: two revisions of the repos and their configuration, on every cluster."""

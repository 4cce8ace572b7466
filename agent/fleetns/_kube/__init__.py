"""The API server: requests, watches and the work queue. The only importer of `kubernetes`."""

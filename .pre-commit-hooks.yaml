# Neither takes file names or filters by them: a deleted file or a new symlink changes bundles too.
- id: fleetns-diff
  name: fleetns diff
  description: Shows what the changes since HEAD do to namespaces. Fails on an error, and on a warning that it brings.
  entry: fleetns diff --base HEAD --fail-on=never
  args: [--fail-on=warning]
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [pre-commit, manual]
  minimum_pre_commit_version: 3.2.0
- id: fleetns-render
  name: fleetns render
  description: Checks every fleet.yaml for one cluster. Fails on any error or warning.
  entry: fleetns render .
  args: [--strict]
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, manual]
  minimum_pre_commit_version: 3.2.0

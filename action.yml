name: fleetns preview
description: Shows what a pull request does to namespace labels and annotations, on every cluster.
inputs:
  config:
    description: Files or directories with the GitRepos, and any Clusters and Settings. One on each line.
    default: ""
  source:
    description: The directory that stands in for the GitRepos' remote.
    default: "."
  name:
    description: Only this GitRepo.
    default: ""
  paths:
    description: Only the bundles under these globs. One on each line.
    default: ""
  base:
    description: The revision to compare with. By default, the base of the pull request, which is fetched if need be.
    default: ""
  fail-on:
    description: What fails the step besides an error. One or more of change, weakening, warning and never.
    default: weakening
  comment:
    description: >-
      Whether to keep the report in one comment, which is made once there is something to say. It needs the permission
      pull-requests: write. A fork's token cannot write, so there the step leaves no comment and does all the rest.
    default: "false"
  comment-key:
    description: Any text that tells this step's comment from that of another.
    default: ""
  python:
    description: The command of Python 3.11 or later.
    default: python3
runs:
  using: composite
  steps:
    # With -I, Python imports nothing from the working directory, which the pull request controls.
    - name: Install fleetns
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/fleetns"
        "$RUNNER_TEMP/fleetns/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-compile \
          --constraint "$GITHUB_ACTION_PATH/requirements-dev.txt" "$GITHUB_ACTION_PATH"
    - name: Preview the pull request
      shell: bash
      env:
        FLEETNS_CONFIG: ${{ inputs.config }}
        FLEETNS_SOURCE: ${{ inputs.source }}
        FLEETNS_NAME: ${{ inputs.name }}
        FLEETNS_PATHS: ${{ inputs.paths }}
        FLEETNS_BASE: ${{ inputs.base }}
        FLEETNS_FAIL_ON: ${{ inputs.fail-on }}
        FLEETNS_COMMENT: ${{ inputs.comment }}
        FLEETNS_COMMENT_KEY: ${{ inputs.comment-key }}
        FLEETNS_TOKEN: ${{ github.token }}
      run: |
        "$RUNNER_TEMP/fleetns/bin/python" -I -m fleetns._cli.action

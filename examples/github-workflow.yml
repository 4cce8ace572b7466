# Save as .github/workflows/namespaces.yml. Change example/fleetns to where you keep fleetns.
name: Namespaces
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: namespaces-${{ github.ref }}
  cancel-in-progress: true
jobs:
  preview:
    runs-on: ubuntu-24.04
    steps:
      # If you set persist-credentials: false in a private repository, also set fetch-depth: 0.
      - uses: actions/checkout@v4
      - uses: example/fleetns@main
        with:
          config: fleet-config
          comment: true

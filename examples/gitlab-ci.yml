# Add to .gitlab-ci.yml. Change FLEETNS_URL to where you keep fleetns.
namespaces:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    FLEETNS_URL: https://git.example.com/platform/fleetns.git
    GIT_DEPTH: "0"
  before_script:
    - pip install --quiet "git+$FLEETNS_URL"
  script:
    # The first is set only in a merged results pipeline, where the second would be too old.
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - fleetns diff --base "$base" --config fleet-config -o markdown > namespaces.md || true
    - fleetns diff --base "$base" --config fleet-config --fail-on weakening
  artifacts:
    when: always
    expose_as: Namespace changes
    paths: [namespaces.md]

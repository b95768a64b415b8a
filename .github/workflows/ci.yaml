name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with:
        fetch-depth: 0   # "make released" checks out the release.
        persist-credentials: false
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        cache-dependency-path: "**/go.sum"
    # .ci/tool installs Kubernetes, moto and the linters with it.
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - run: .ci/run

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build each released commit from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/pulumi-kubernetes-rs
            ~/.cache/go-build
            ~/.cargo/registry
            ~/go/pkg/mod
          key: tools-${{ hashFiles('tests/testbed/src/tools.rs', 'tests/testbed/src/release.rs', 'scripts/packaging/common.sh') }}
          restore-keys: tools-
      - run: .ci/run

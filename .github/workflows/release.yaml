name: Release

on:
  push:
    tags: ["v*"]

permissions:
  # To create the release and attach its files.
  contents: write

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag names the version in Cargo.toml
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --locked --package pulumi-resource-kubernetes | sed 's/.*[#@]//')"
      - run: scripts/package --all
      - name: Create a draft release, which a maintainer then publishes
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}

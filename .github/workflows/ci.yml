name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    # The scripts install Debian's packages.
    container: node:20-bookworm
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/platforms]
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      # For the prebuilt RocksDB and the oldest Rust.
      - uses: mamba-org/setup-micromamba@v2
      - run: dirname "$MAMBA_EXE" >>"$GITHUB_PATH"
      - run: ${{ matrix.script }}

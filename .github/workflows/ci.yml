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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      # For the prebuilt RocksDB.
      - uses: mamba-org/setup-micromamba@v2
      - run: echo "$(dirname "$MAMBA_EXE")" >>"$GITHUB_PATH"
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - name: Check with the rust-version of Cargo.toml
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          cargo "+$version" check --locked

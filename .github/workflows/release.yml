name: Release binaries

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # What is built here runs wherever glibc is as new as Debian 12's.
    container: rust:1-bookworm
    timeout-minutes: 45
    strategy:
      matrix:
        include:
          - target: x86_64-unknown-linux-gnu
            packages: gcc
          - target: aarch64-unknown-linux-gnu
            packages: gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          - target: armv7-unknown-linux-gnueabihf
            packages: gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
    env:
      TARGET: ${{ matrix.target }}
      CARGO_PROFILE_RELEASE_STRIP: "true"
      CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER: aarch64-linux-gnu-gcc
      CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_LINKER: arm-linux-gnueabihf-gcc
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ${{ matrix.packages }}
      - run: rustup target add "$TARGET"
      - run: cargo build --locked --release --features https --target "$TARGET"
      - name: Pack the binary with the C library
        run: |
          clients/c/install "sealkv-$TARGET"
          install -D "target/$TARGET/release/sealkv" "sealkv-$TARGET/bin/sealkv"
          cp -r LICENSE-APACHE LICENSE-MIT deploy "sealkv-$TARGET"
          tar -czf "sealkv-$TARGET.tar.gz" "sealkv-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: sealkv-${{ matrix.target }}
          path: sealkv-${{ matrix.target }}.tar.gz

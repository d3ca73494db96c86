name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: "false"

jobs:
  checks:
    runs-on: ubuntu-latest
    # The checks install Debian's packages, and Ubuntu's Chromium is only a snap.
    # The listings in api/ come from rustdoc's JSON, whose format changes with the version of Rust.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: apt-get update && apt-get install --yes python3-venv
      - run: rustup component add clippy rustfmt
      - run: cargo xtask ci

  binaries:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs the C library that it was built on, or a newer one.
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-latest, name: macos-aarch64 }
          - { os: windows-latest, name: windows-x86_64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo +stable build --release --locked --package tensor-cli
      - run: target/release/tensor bench tensor-onnx/examples/affine.onnx
      # An archive keeps the binary executable, which an artifact would not.
      - name: Pack
        run: |
          mkdir tensor
          cp target/release/tensor${{ runner.os == 'Windows' && '.exe' || '' }} tensor-cli/README.md LICENSE-* tensor
          tar -czf tensor-${{ matrix.name }}.tar.gz tensor
      - uses: actions/upload-artifact@v4
        with:
          name: tensor-${{ matrix.name }}
          path: tensor-${{ matrix.name }}.tar.gz
          if-no-files-found: error

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # On Linux this builds in a manylinux container, so that the wheel suits older systems too.
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --strip --manifest-path tensor-python/Cargo.toml --out dist
          manylinux: "2_28"
      - run: pip install dist/*.whl
      - run: python -c "import tensor_rs; assert tensor_rs.Model('tensor-onnx/examples/affine.onnx')(x=[3])['y'].item() == 7"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error

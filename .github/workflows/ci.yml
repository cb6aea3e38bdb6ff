name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: python tools/dev.py lint

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Provide what tests/needs.py lists
        if: runner.os == 'Linux'
        run: |
          # The runner's image has Chromium, git, ip and openssl.
          sudo apt-get update -qq
          sudo apt-get install -qqy --no-install-recommends postgresql
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Some tests start a process as another user, which takes root.
      - if: runner.os == 'Linux'
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" python tools/dev.py test
      # On macOS and Windows, this runs only tests/portable.
      - if: runner.os != 'Linux'
        run: python tools/dev.py test

  other-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: pipx run maturin build --locked --out dist/dev
      - run: .ci/other-versions python

  real-suites:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: pipx run maturin build --locked --out dist/dev
      - run: python tools/compare.py --ci --wheel dist/dev/*.whl

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: auto
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl

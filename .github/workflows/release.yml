name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # Its glibc, 2.35, is the oldest that torch_xla runs on.
    container: ubuntu:22.04
    env:
      DEBIAN_FRONTEND: noninteractive
      # The runner's own Pythons need a newer glibc.
      AGENT_TOOLSDIRECTORY: /opt/pythons
    steps:
      - run: apt-get update && apt-get install -y ca-certificates g++ git libssl3 lsb-release make
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.11
            3.12
            3.13
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl

  try:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    env:
      CXX: "false"
      PIP_NO_CACHE_DIR: "1"
      PJRT_DEVICE: CPU
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheels
      # This fails too if the tag is not the package's version.
      - run: pip install torch_xla_status-"${GITHUB_REF_NAME#v}"-cp"${PYTHON/./}"-*.whl
      - run: torch-xla-status doctor --ops

  publish:
    needs: try
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheels
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag ./*.whl
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

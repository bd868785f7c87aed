name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    # Its glibc, 2.35, is the oldest that torch_xla runs on.
    runs-on: ubuntu-22.04
    steps:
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
    runs-on: ubuntu-22.04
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
    runs-on: ubuntu-22.04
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

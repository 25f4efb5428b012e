name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  UV_TORCH_BACKEND: cpu
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the CUDA build would fill the runner's disk

jobs:
  test-host:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests run released versions
      - uses: actions/setup-python@v5
        with:
          python-version: | # the last is the default
            3.12
            3.15
      - run: ./run test

  slicer-application:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      SLICER_VERSION: 5.12.3
    steps:
      - uses: actions/checkout@v4
      - name: Install Slicer
        run: |
          sudo apt-get update
          sudo apt-get install --yes xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 libqt5gui5t64
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 \
            "https://download.slicer.org/download?os=linux&stability=release&version=$SLICER_VERSION" |
            tar -xz --strip-components=1 -C "$RUNNER_TEMP/slicer"
      - name: Build and unpack the archive
        run: |
          ./run package --slicer "${SLICER_VERSION%.*}"
          mkdir "$RUNNER_TEMP/extension"
          tar -xzf dist/*-linux.tar.gz --strip-components=1 -C "$RUNNER_TEMP/extension"
      - name: Run the self-test
        working-directory: ${{ runner.temp }}
        run: |
          xvfb-run --auto-servernum slicer/Slicer --testing --no-splash \
            --additional-module-path "$RUNNER_TEMP/extension/lib/Slicer-${SLICER_VERSION%.*}/qt-scripted-modules" \
            --python-script "$GITHUB_WORKSPACE/Packaging/run_self_test.py"
      - uses: actions/upload-artifact@v4
        with:
          name: extension-archives
          path: dist/

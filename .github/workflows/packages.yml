name: Packages

on:
  schedule:
    - cron: "0 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
    env:
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
      - run: ./pixiw run conda-dist --python "$PYTHON"
      - run: ./pixiw run test-dist --python "$PYTHON"

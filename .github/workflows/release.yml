# Builds the packages of a tag that `./pixiw run release` made, and uploads them if an index is configured.
name: Release

on:
  push:
    tags: ["cuda-*-v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    env:
      CUDA_PYTHON_REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: ./pixiw run check
      - run: >-
          ./pixiw run conda-dist "${GITHUB_REF_NAME%-v*}"
          --python 3.11 --python 3.12 --python 3.13 --python 3.14 --python 3.15
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ github.ref_name }}
          path: dist
      - if: vars.UPLOAD_INDEX != ''
        env:
          INDEX: ${{ vars.UPLOAD_INDEX }}
          TWINE_USERNAME: ${{ secrets.UPLOAD_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.UPLOAD_PASSWORD }}
        run: ./pixiw run upload "${GITHUB_REF_NAME%-v*}" --index "$INDEX"

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  release:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: packaging/build target/dist
      - name: Install the package, and run a task with it
        run: |
          sudo apt-get update
          sudo apt-get install -y ./target/dist/*.deb
          test "$(weir version)" = "weir ${GITHUB_REF_NAME#v}"
          weir task run --worker shell --prompt 'date > released' --check-cmd 'test -s released'
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}

# Deploys from a committed lock (tfenv lock --cpu -o tfenv.lock), and caches the result between runs.
# It expects tfenv's checkout in tools/tfenv, as a submodule for example.
name: build

on: [push]

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: pipx install ./tools/tfenv
      - uses: actions/cache@v4
        with:
          path: tf-runtime
          key: tf-runtime-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('tfenv.lock') }}
      # After a cache hit this hashes the files and downloads nothing.
      - run: tfenv deploy --lock tfenv.lock --no-keep-previous
      - run: tfenv env --format github >> "$GITHUB_ENV"
      - run: dotnet test

# Builds a release and tests it. It publishes nothing: the files are the run's artifact `release`.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  # A Mac has Apple's frameworks, and zig links for Linux anywhere.
  binaries:
    runs-on: macos-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          create-args: goreleaser=2.11.2 zig=0.15.2 kubernetes-helm
      - name: Install Rust and cargo-zigbuild
        run: |
          rustup default 1.95
          cargo install --locked cargo-zigbuild@0.24.1
      - name: Hold the tag to the crate's version
        if: github.ref_type == 'tag'
        run: cargo pkgid | grep -- "@${GITHUB_REF_NAME#v}\$"
      - run: micromamba run --name release scripts/release "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Run the demo on macOS
        run: |
          tar -xzf dist/berth_*_darwin_arm64.tar.gz -C "$RUNNER_TEMP" berth
          "$RUNNER_TEMP/berth" explain web-0 --demo
      - uses: actions/upload-artifact@v4
        with:
          name: binaries
          path: |
            dist/berth*.*
            dist/checksums.txt
            !dist/*/**
  image:
    needs: binaries
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: binaries
          path: dist
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Rust, and let the test make a user namespace
        run: |
          rustup default 1.95
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/release-image
      - run: cargo test --locked --test release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist

# What a release holds. `scripts/release` runs this, and docs/install.md says what comes of it.
version: 2
project_name: berth

before:
  hooks:
    - helm package deploy/chart --destination target/chart

builds:
  - id: linux
    builder: rust
    binary: berth
    flags: &flags [--release, --locked, --config=.cargo/released.toml]
    targets: [x86_64-unknown-linux-musl, aarch64-unknown-linux-musl]
  - id: macos
    builder: rust
    binary: berth
    flags: *flags
    targets: [x86_64-apple-darwin, aarch64-apple-darwin]
    # They need Apple's headers and frameworks, which only a Mac has. Its own linker serves both architectures.
    command: build
    skip: '{{ ne .Runtime.Goos "darwin" }}'

archives:
  - name_template: "berth_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    files: [README.md, CHANGELOG.md]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: target/chart/*.tgz

krews:
  - name: berth
    homepage: "{{ .Env.REPOSITORY_URL }}"
    url_template: "{{ .Env.REPOSITORY_URL }}/releases/download/v{{ .Version }}/{{ .ArtifactName }}"
    short_description: Where a workload can land, why not, and what a drain would do
    description: |
      Berth answers before Kubernetes does: whether a manifest will run, why a
      workload is not running, and what a taint, a drain or a runbook would do.
      It never changes a cluster.
    # GoReleaser writes the manifest only for a named index, and uploads nothing to it.
    repository: {owner: none, name: krew-index}
    skip_upload: true

# Every run is a snapshot, which publishes nothing.
release:
  disable: true
snapshot:
  version_template: "{{ .Env.VERSION }}"

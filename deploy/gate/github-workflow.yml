# Copy this to .github/workflows/berth.yml, and put your copy of Berth in the place of OWNER/berth.
name: Berth
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  berth:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/berth/deploy/gate@main
        # With `args: --fetch-charts`, helm downloads charts from any host that a pull request names.

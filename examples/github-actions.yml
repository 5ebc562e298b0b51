# Runs a project's tests on foothill's virtual NPUs. Copy it to .github/workflows/, and set the repository
# variable FOOTHILL_SOURCE to what pip can install: git+URL@COMMIT, or the URL of a wheel.
name: NPU tests
on: [push, pull_request]

permissions:
  contents: read
  security-events: write # to show findings on the pull request

jobs:
  test:
    runs-on: ubuntu-24.04
    env:
      FOOTHILL_SOURCE: ${{ vars.FOOTHILL_SOURCE }}
      TORCH: torch>=2.9 # pin the release that you deploy
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # pip keeps the wheel that it builds from a commit, and foothill the NPU that it builds for a torch.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/pip/wheels
            ~/.cache/foothill
          key: foothill-${{ vars.FOOTHILL_SOURCE }}-${{ github.sha }}
          restore-keys: foothill-${{ vars.FOOTHILL_SOURCE }}-
      - name: Install # add your own project here
        run: pip install "$TORCH" pytest "$FOOTHILL_SOURCE"
      - name: Build the virtual NPU
        run: foothill setup
      - name: Test
        run: pytest --foothill --foothill-sarif findings.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('findings.sarif') }}
        continue-on-error: true # a private repository needs code scanning turned on
        with:
          sarif_file: findings.sarif

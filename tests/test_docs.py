"""The manual's commands work and print what it says, and its links lead somewhere.

A page's sh, python and ipython blocks run in order, in a scratch folder that has examples/. A command that is meant to
fail ends in `# exits N`. A text block has lines that the block before it prints, with `...` for those left out.
pip only resolves here, since tools/check_install.py installs for real, and a mock stands in for `vllm serve`.
"""

import os
import re
import shlex
import sys
import sysconfig

import nbclient
import nbformat
import pytest
import yaml

from support import ROOT, execute, write

MANUAL = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^(<!-- run by .ci/run -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
LANGUAGES = {"sh", "python", "ipython", "text", "diff", "toml", "none"}  # tests/test_findings_page.py runs the diffs


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    python = shlex.quote(sys.executable)
    pip = f'cd {shlex.quote(str(ROOT))} && exec {python} -m pip "$@" --dry-run --no-deps --no-build-isolation'
    for name, command in {
        "pip": pip,
        "vllm": f'exec {python} {shlex.quote(str(ROOT))}/tests/mock_vllm.py "$@"',
    }.items():
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{command}").chmod(0o755)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(tmp_path / "bin"), sysconfig.get_path("scripts"), os.environ["PATH"]])
    )
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("FOOTHILL")
    return tmp_path


def run_block(language, text, folder):
    if language == "python":
        return execute([sys.executable, write(folder / "snippet.py", text)], cwd=folder)
    script = re.sub(r"# exits (\d+)", r"&& exit 1 || [ $? = \1 ] #", text)
    return execute(["bash", "-e", "-o", "pipefail", "-c", script], cwd=folder)


def printed_by(page, folder):
    """For each text block: it, and all that the block before it printed."""
    blocks = [(language, text) for elsewhere, language, text in BLOCK.findall(page.read_text()) if not elsewhere]
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(text) for kind, text in blocks if kind == "ipython"]
    )
    cells = iter(notebook.cells and nbclient.execute(notebook, cwd=folder).cells)
    printed = ""
    for language, text in blocks:
        if language == "text":
            yield text, printed
        elif language == "ipython":
            printed = "".join(output.get("text", "") for output in next(cells).outputs)
        elif language in ("sh", "python"):
            done = run_block(language, text, folder)
            printed = done.stdout + done.stderr
            assert done.returncode == 0, f"{text}\n{printed}"


def shows(text, printed):
    printed = re.sub(r"(?m)^foothill: .* s so far\)\n", "", printed)  # a slow machine's progress
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in text.splitlines())
    return re.fullmatch(pattern, printed.lstrip("\n")) is not None


@pytest.mark.parametrize("page", [page for page in MANUAL if page.name != "findings.md"], ids=name_of)
def test_commands_run_and_print_what_is_shown(page, folder):
    for text, printed in printed_by(page, folder):
        assert shows(text, printed), printed


@pytest.mark.parametrize(
    "text", ["false\ntrue", "true  # exits 3", "(exit 2)  # exits 3\ntrue", "pip install ./nowhere"]
)
def test_a_wrong_status_is_noticed(text, folder):
    assert run_block("sh", text, folder).returncode != 0


def test_a_wrong_output_is_noticed():
    assert shows("a\n...\nd\n", "a\nb\nc\nd\n") and not shows("a\n...\nc\n", "a\nb\nc\nd\n")
    assert shows("a\n", "a\nfoothill: comparing (20 s so far)\n")


def test_no_block_escapes():
    ci = (ROOT / ".ci/run").read_text().splitlines()
    for page in MANUAL:
        for elsewhere, language, text in BLOCK.findall(page.read_text()):
            assert language in LANGUAGES, name_of(page)
            assert not elsewhere or all(line.partition("#")[0].strip() in ci for line in text.splitlines())


def test_the_workflow_runs(folder, monkeypatch):
    (job,) = yaml.safe_load((ROOT / "examples/github-actions.yml").read_text())["jobs"].values()
    for name, value in (job["env"] | {"FOOTHILL_SOURCE": str(ROOT)}).items():
        monkeypatch.setenv(name, value)
    for step in job["steps"]:
        done = run_block("sh", step.get("run", ""), folder)
        assert done.returncode == 0, done.stdout + done.stderr
    assert '"results": []' in (folder / job["steps"][-1]["with"]["sarif_file"]).read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted({*MANUAL, *ROOT.glob("*.md")}), ids=name_of)
def test_links_and_paths_exist(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for path in re.findall(r"[` ]((?:src|python|tests|tools|bench|examples|docs)/[\w./-]*)`", prose):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in map(name_of, MANUAL) if f"({page})" not in readme] == ["README.md"]

"""The manual's commands and snippets work, and its links lead somewhere.

Each page's sh and python blocks run in order, in a scratch folder that has examples/. A command that is meant to fail
ends in `# exits N`. A block after `<!-- not run: REASON -->` is left out.
"""

import os
import re
import sys
import sysconfig

import pytest

from support import ROOT, execute

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def snippets(page):
    found = BLOCK.findall(page.read_text())
    return [(language, text) for left_out, language, text in found if language in ("sh", "python") and not left_out]


def run_snippet(language, text, folder):
    if language == "python":
        (folder / "snippet.py").write_text(text)
        command = [sys.executable, "snippet.py"]
    else:
        command = ["bash", "-e", "-o", "pipefail", "-c", re.sub(r"# exits (\d+)", r"&& exit 1 || [ $? = \1 ] #", text)]
    return execute(command, cwd=folder, PATH=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, text in snippets(page):
        done = run_snippet(language, text, tmp_path)
        assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("text", ["false\ntrue", "true  # exits 3", "(exit 2)  # exits 3\ntrue"])
def test_a_wrong_status_is_noticed(text, tmp_path):
    assert run_snippet("sh", text, tmp_path).returncode != 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for path in re.findall(r"[` ]((?:src|python|tests|tools|bench|examples|docs)/[\w./-]*)`", prose):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []

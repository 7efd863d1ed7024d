"""The manual's examples run, page by page and in order, and its links lead somewhere."""

import re
import shlex

import pytest
from typer.testing import CliRunner

from tests.support import ROOT
from tilebridge.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    text, printed = page.read_text(), ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "text":
            assert set(block.splitlines()) <= set(printed.splitlines())
        for line in block.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("tilebridge "):
                finished = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
                assert finished.exit_code == ("exits with 1" in line), finished.output
                printed = finished.stdout
    for target in re.findall(r"]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target

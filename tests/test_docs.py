"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block, compiled so that a traceback gives its line on the page."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        yield compile("\n" * text.count("\n", 0, block.start(1)) + block[1], str(page), "exec")


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(example, namespace)
    assert len(namespace) > 2  # more than its name and the built-ins
    if pytestconfig.getoption("images"):
        for saved in tmp_path.glob("*.png"):
            if f"(images/{saved.name})" in page.read_text(encoding="utf-8"):
                with Image.open(saved) as image:
                    image.convert("RGB").quantize(256).save(ROOT / "docs/images" / saved.name, optimize=True)


def test_the_first_command_prints_a_summary_and_blups(capsys):
    runpy.run_path(str(ROOT / "docs" / "colonies.py"))
    printed = capsys.readouterr().out
    assert "sd(CTmax.Intercept|colony)" in printed
    assert all(f"c{colony:02}" in printed for colony in range(1, 16))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_diagnostic_code_is_explained():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tlsmixed/**/*.py"))
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    codes = set(re.findall(r'Diagnostic\(\s*"(\w+)"', source))
    only_warnings = {"comparison", "interval", "two_stage"}  # never a row of `diagnostics`
    assert len(codes) > 30
    assert {code for code in codes - only_warnings if f"`{code}`" not in manual} == set()

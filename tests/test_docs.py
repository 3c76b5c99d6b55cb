"""The manual's examples print what it shows, and its links lead somewhere."""

import difflib
import re
import runpy
from pathlib import Path

import pytest
from examples import EXAMPLE, agree, with_outputs
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    refresh = pytestconfig.getoption("refresh")
    text = with_outputs(page, keep_close=not refresh)
    if refresh:
        page.write_text(text, encoding="utf-8", newline="\n")
        for saved in tmp_path.glob("*.png"):
            if f"(images/{saved.name})" in text:
                with Image.open(saved) as image:
                    image.convert("RGB").quantize(256).save(ROOT / "docs/images" / saved.name, optimize=True)
    shown = page.read_text(encoding="utf-8")
    stale = "".join(difflib.unified_diff(shown.splitlines(True), text.splitlines(True), "shown", "printed"))
    assert not stale, f"Run `.ci/test tests/test_docs.py --refresh`.\n{stale}"


@pytest.mark.parametrize(
    ("shown", "printed", "kind", "same"),
    [
        ("z  4.074  1172.6\n-----", "z 4.075 1173.9\n-------", "output", True),
        ("-0.000 5.6e-09", "0.000 5.9e-09", "output", True),
        ("CTmax 36.144", "CTmax 36.244", "output", False),
        ("z 0.25", "z -0.25", "output", False),
        ("c01 15", "c02 15", "output", False),
        ("4.07 crossed", "4.07 failed", "output", False),
        ("4.07", "4.07 3.96", "output", False),
        ("", "BoundaryWarning", "output", False),
        ("sd 1.49", "sd 1.55", "draws", True),
        ("sd 1.49", "sd 2.49", "draws", False),
    ],
)
def test_an_output_is_stale_unless_only_its_last_digits_differ(shown, printed, kind, same):
    assert agree(shown, printed, kind) == same


def test_an_example_draws_every_picture():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    pictures = {path.name for path in ROOT.glob("docs/images/*")}
    assert pictures == set(re.findall(r"images/([\w.-]+)\)", manual))
    assert pictures <= set(re.findall(r'savefig\("([\w.-]+)"', manual))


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

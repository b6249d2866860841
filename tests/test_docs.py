import re
import runpy
from pathlib import Path

from eigendoubt.measures.catalog import DECISION_METHODS, PUBLISHED_MEASURES

DOCS = Path(__file__).parents[1] / "docs"


def format_methods_table():
    lines = ["| Method | What it is | Parameters |", "|---|---|---|"]
    for name, measure in PUBLISHED_MEASURES.items():
        defaults = [
            f"`{measure.family}.{key}={value:g}`" for key, value in measure.defaults.items()
        ]
        lines.append(f"| `{name}` | {measure.summary} | {', '.join(defaults)} |")
    return "\n".join(
        lines + [f"| `{name}` | {summary} |  |" for name, summary in DECISION_METHODS.items()]
    )


def test_the_table_of_methods_is_current():
    page = (DOCS / "methods.md").read_text("utf-8")
    assert format_methods_table() in page, f"docs/methods.md should have:\n{format_methods_table()}"


def test_the_option_reference_is_current():
    generated = runpy.run_path(str(DOCS / "generate.py"))["render_page"]()
    assert (DOCS / "options.md").read_text("utf-8") == generated, (
        "docs/options.md is stale: run `make docs`, or `python docs/generate.py`"
    )


def test_relative_links_resolve_to_a_file_and_a_heading():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name} links to {file}#{anchor}"

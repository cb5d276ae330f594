"""The manual's tables and examples are checked against the code."""

import os
import re
from pathlib import Path

from kop.protocol.kafka.table import APIS
from tests.support.core import running_service

ROOT = Path(__file__).parent.parent


def example(page, containing):
    (code,) = [
        code for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S) if containing in code
    ]
    names = {}
    exec(code, names)
    return names[containing]


def test_the_api_table_is_the_one_that_is_served():
    """UPDATE_DOCS=1 rewrites it."""
    page = ROOT / "docs/compatibility.md"
    apis = sorted((api.messages.key, api.messages.name, api.versions[0], api.versions[-1]) for api in APIS)
    rows = "".join("| {} | {} | {}-{} |\n".format(*api) for api in apis)
    table = f"<!-- BEGIN apis -->\n| Key | API | Versions |\n|---|---|---|\n{rows}<!-- END apis -->"
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(re.sub("<!-- BEGIN apis -->.*<!-- END apis -->", table, page.read_text(), flags=re.S))
    assert table in page.read_text()


def test_the_readme_example_passes(kop_broker):
    example("README.md", "test_orders")(kop_broker)


async def test_the_plugin_example_stores_and_lists(tmp_path):
    async with running_service(tmp_path) as service:
        assert await example("docs/plugins.md", "store_and_list")(service, b"x") == (0, [b"x"])


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

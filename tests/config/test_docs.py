"""After changing a setting, run `python -m tests.config.test_docs` to rewrite the tables in the manual."""

import inspect
import re

from kop.config import Settings, load_settings
from kop.config.settings import SPECS
from tests.support.manual import PAGES, ROOT

MANUAL = PAGES["configuration.md"]


def table_of(section):
    """Its module's docstring, "Settings of ...", gives the heading."""
    subject = re.match(r"Settings of (?:the )?(.+)\.", inspect.getmodule(section).__doc__)[1]
    rows = ""
    for spec in (SPECS[name] for name in inspect.get_annotations(section)):
        default = ", ".join(f"`{item}`" for item in spec.default.split(",")) if spec.default else "empty"
        rows += f"| `{spec.key}` | {default} | {spec.doc} |\n"
    return f"### {subject[0].upper()}{subject[1:]}\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}"


def manual_with_current_tables():
    tables = "\n".join(map(table_of, reversed(Settings.__bases__)))
    text, count = re.subn(r"(?s)(?<=<!-- BEGIN settings -->\n).*(?=<!-- END)", lambda _: tables, MANUAL.read_text())
    assert count == 1
    return text


def test_the_manual_lists_every_setting():
    text = MANUAL.read_text()
    assert text == manual_with_current_tables(), __doc__
    assert [spec.key for spec in SPECS.values() if f"\n| `{spec.key}` |" not in text] == []


def test_the_sample_file_states_the_defaults_and_turns_pulsar_on():
    assert load_settings(ROOT / "conf" / "broker.conf", environ={}) == Settings(messaging_protocols=("kafka", "pulsar"))


if __name__ == "__main__":
    MANUAL.write_text(manual_with_current_tables())

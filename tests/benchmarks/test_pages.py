import shutil
from xml.etree import ElementTree

import pytest

from benchmarks.chart import chart
from benchmarks.load_generator import REPOSITORY, BenchmarkError
from benchmarks.pages import END_MARKER, begin_marker, with_results
from benchmarks.report import Outcome
from benchmarks.results import Results
from benchmarks.rows import ROWS, Reading

BEGIN_MARKER = begin_marker("bench")
RESULTS = Results("Measured in a test.", [Outcome(row, [Reading(3, 0.9, 0.4)], [Reading(7)]) for row in ROWS])


def test_new_results_replace_only_the_old_results_of_their_target():
    page = f"{begin_marker('bench-quota')}\nother\n{END_MARKER}\n{BEGIN_MARKER}\nold\n{END_MARKER}\nafter\n"
    assert with_results(page, "bench", "new") == page.replace("old", "new")


@pytest.mark.parametrize("page", ["", BEGIN_MARKER, END_MARKER, END_MARKER + BEGIN_MARKER])
def test_a_page_without_its_markers_is_refused(page):
    with pytest.raises(ValueError, match="the page needs"):
        with_results(page, "bench", "new")


@pytest.mark.parametrize(("page", "target"), [("quotas.md", "bench-quota"), ("cluster.md", "bench-cluster")])
def test_the_other_benchmarks_have_their_markers(page, target):
    assert "fresh figures" in with_results((REPOSITORY / "docs" / page).read_text("utf-8"), target, "fresh figures")


def test_a_saved_run_gives_the_table_the_chart_and_the_headline(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in ("README.md", "docs/performance.md"):
        shutil.copy(REPOSITORY / page, tmp_path / page)
    RESULTS.save(tmp_path / "run.json")
    loaded = Results.load(tmp_path / "run.json")
    assert loaded == RESULTS
    loaded.publish(tmp_path)
    page, drawing = ((tmp_path / "docs" / name).read_text("utf-8") for name in ("performance.md", "performance.svg"))
    assert "Measured in a test." in page
    assert all(f"| `{row.name}`" in page and f">{row.label}<" in drawing for row in ROWS)
    assert "(0.43)" in (tmp_path / "README.md").read_text("utf-8")


@pytest.mark.parametrize("content", [None, "", "[]", '{"rows": {"launch": {}}}'])
def test_anything_but_a_saved_run_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "run.json").write_text(content)
    with pytest.raises(BenchmarkError, match="does not hold the figures"):
        Results.load(tmp_path / "run.json")


def test_the_chart_gives_equal_factors_equal_room_and_holds_every_ratio():
    drawing = ElementTree.fromstring(chart([Outcome(ROWS[0], [Reading(1)], [Reading(r)]) for r in (0.03, 3, 300)]))
    *_, low, middle, high = (float(dot.get("cx")) for dot in drawing.iterfind("{*}circle"))
    assert middle - low == pytest.approx(high - middle, abs=0.2)
    assert 0 < low < high < float(drawing.get("width"))

import dataclasses
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from toy.calibration import build_calibration

from sawtk.calibration.prior_estimation import PriorEstimate
from sawtk.errors import SawtkError
from sawtk.inference.pool_summary import Cluster, PoolSummary
from sawtk.inference.report_data import ReportData
from sawtk.inference.review import ReviewItem
from sawtk.reporting.confusion import MAX_LISTED_ERRORS, MAX_TABULATED_CLASSES
from sawtk.reporting.html_report import render_report, write_report

MARKUP = "\"'><script>{{ 1 }}&amp;<img src=x onerror=y>"


class ParsedPage(HTMLParser):
    """A page's tags with their attribute names, its attribute values, its text nodes and its table rows."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.texts = []
        self.rows = []
        self._is_in_row = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *dict(attributes)))
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
            self._is_in_row = True

    def handle_endtag(self, tag):
        self._is_in_row &= tag != "tr"

    def handle_data(self, data):
        if text := " ".join(data.split()):
            self.texts.append(text)
            if self._is_in_row:
                self.rows[-1].append(text)


def make_report_data(text="text", num_classes=2):
    """Return the data of a full report, with `text` in every string that a user controls."""
    classes = [f"{text}{k}" for k in range(num_classes)]
    scores = dict(bacc=50, gm=40, acc=60)
    epoch = dict(steps=5, pseudo_label_counts=[1] * num_classes, unlabeled_weights=[1] * num_classes, **scores)
    record = dict(
        config=dict(model=dict(type=text)),
        steps=5,
        finished=True,
        hardware=text,
        evaluated_on=text,
        headline=scores | dict(evaluations=1),
        classes=classes,
        labeled_counts=[7] * num_classes,
        recall=dict.fromkeys(classes) | {classes[0]: 75},
        confusion=[[0, 0, 3], [0, 1, 1], *([k, 0, 1] for k in range(2, num_classes))],
        history=[epoch],
    )
    candidate = dict(backbone=text, method=text, bacc=[50, 1], gain=None, kept=True)
    comparison = dict(backbone=text, method=text, reason=text, candidates=[candidate], scored_on=text, scored=4)
    pixels = np.zeros((8, 8, 3), np.uint8)
    suggestion = ReviewItem(pixels, f"pool/{text}.png", text, classes[1], 0.5)
    estimate = PriorEstimate(*(torch.full((num_classes,), value / num_classes) for value in (1.0, 0.5, 1.4)))
    clusters = [Cluster(5, [dataclasses.replace(suggestion, cluster=1)])]
    pool_summary = PoolSummary(
        [9] * num_classes, {"plain": pixels[None]}, 5, estimate, [8] * num_classes, [suggestion], clusters
    )
    doubtful_item = dataclasses.replace(suggestion, current_label=classes[0], doubt=0.9)
    return ReportData(text, record, comparison, pool_summary, [doubtful_item])


@pytest.fixture(scope="module")
def page():
    return ParsedPage(render_report(make_report_data()))


@pytest.mark.parametrize("num_classes", [2, MAX_TABULATED_CLASSES + 1])
def test_markup_in_user_text_stays_text(num_classes):
    plain_page = ParsedPage(render_report(make_report_data("PLAIN", num_classes)))
    markup_page = ParsedPage(render_report(make_report_data(MARKUP, num_classes)))
    assert markup_page.tags == plain_page.tags
    assert markup_page.texts == [text.replace("PLAIN", MARKUP) for text in plain_page.texts]
    assert ("title", f"pool/{MARKUP}.png") in markup_page.attributes


def test_load_error_is_shown_as_text():
    report_data = dataclasses.replace(make_report_data(), pool_summary=None, load_error=SawtkError(MARKUP))
    assert any(text.endswith(f"are omitted: {MARKUP}") for text in ParsedPage(render_report(report_data)).texts)


def test_page_has_no_script(page):
    assert "script" not in [tag for tag, *_ in page.tags]


def test_page_has_no_external_resource(page):
    assert {value.split(":")[0] for name, value in page.attributes if name in ("src", "href")} == {"data"}


def test_class_table_has_the_counts_and_recalls(page):
    assert page.rows[2:5] == [
        ["#", "class", "labeled", "recall (%)", "pool, estimated", "90% interval", "pool, true"],
        ["0", "text0", "7", "75.0", "9", "4 to 13", "8"],
        ["1", "text1", "7", "not scored", "9", "4 to 13", "8"],
    ]


def test_confusion_table_has_row_percentages(page):
    assert page.rows[6:8] == [["0 text0", "75", "25"], ["1 text1", "·", "·"]]


def test_large_confusion_matrix_lists_its_largest_errors():
    rows = ParsedPage(render_report(make_report_data("class", MAX_TABULATED_CLASSES + 1))).rows
    true_labels = range(MAX_TABULATED_CLASSES, MAX_TABULATED_CLASSES - MAX_LISTED_ERRORS, -1)
    assert [row for row in rows if row and row[-1].endswith("%")] == [
        [f"class{label}", "class0", "100%"] for label in true_labels
    ]


def test_run_without_evaluations_uses_the_scores_of_the_comparison(page):
    report_data = make_report_data()
    report_data.comparison.update({key: report_data.record.pop(key) for key in ("recall", "confusion")})
    assert ParsedPage(render_report(report_data)).rows == page.rows


def test_write_report_puts_the_files_for_labeling_in_the_work_directory(tmp_path):
    path = write_report(tmp_path, make_report_data(), tmp_path / "staging")
    names = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("[!.]*.*")}
    assert names == {"label.html", "to_label.csv", "staging/report.html"}
    assert 'href="label.html"' in path.read_text()


@pytest.mark.parametrize("text", [MARKUP, "שלום " + "long" * 60 + " $x_1$ 🌿"])
def test_browser_shows_every_image_within_the_window(browser, tmp_path, text):
    report_data = dataclasses.replace(make_report_data(text, 3), calibration=build_calibration())
    tab = browser.new_page(viewport={"width": 1100, "height": 800})
    tab.goto(write_report(tmp_path, report_data, tmp_path).as_uri())
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 1100
    assert tab.get_by_text(f"labeled {text}0, but").is_visible()

"""`label.html` in Chromium."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from sawtk.datasets.image_files import ImageFiles
from sawtk.errors import SawtkError
from sawtk.files.listings.labels import LabelOccurrence, check_labels
from sawtk.files.table import unescape_cell, write_table
from sawtk.inference.review import ReviewItem
from sawtk.reporting.label_page import LABEL_PAGE_FILE, write_label_page

CLASSES = ["cat", "dog", "fox"]
AWKWARD_NAMES = [
    "</script><img src=x><!--",
    'say "hi", it\'s',
    "two\r\nlines",
    "=1+1",
    "__proto__",
    "قطة",
    "🦊 {{ 1 }}",
    "long" * 100,
    "a;@b",
]


@pytest.fixture
def create_items(tmp_path):
    """A function that writes `count` distinct images, and returns their items with the given `ReviewItem` fields."""
    generator = np.random.default_rng(0)

    def create_items(count, stem="pool", **fields):
        items = []
        for index in range(count):
            pixels = generator.integers(0, 256, (16, 16, 3), dtype=np.uint8)
            path = tmp_path / f"{stem}{index}.png"
            Image.fromarray(pixels).save(path)
            items.append(replace(ReviewItem(pixels, str(path), None, "dog", 0.5), **fields))
        return items

    return create_items


@pytest.fixture
def open_page(page, tmp_path):
    def open_page(items, classes=CLASSES, directory="run"):
        path = tmp_path / directory / LABEL_PAGE_FILE
        write_label_page(path, classes, items)
        page.goto(path.as_uri())

    return open_page


@pytest.fixture
def save_list(page, tmp_path):
    """A function that clicks a save button, and returns the path of the download."""

    def save_list(button_name="Save CSV"):
        with page.expect_download() as download:
            page.get_by_role("button", name=button_name).click()
        path = tmp_path / download.value.suggested_filename
        download.value.save_as(path)
        return path

    return save_list


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def create_class(page, name):
    page.keyboard.press("n")
    page.keyboard.insert_text(name)
    page.keyboard.press("Enter")


def get_captions(page):
    return [caption.removeprefix("✓ ") for caption in page.locator("main .answer").all_text_contents()]


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_saved_list_gives_the_dataset_the_answers(page, open_page, create_items, save_list, tmp_path):
    labeled = create_items(len(AWKWARD_NAMES) + 3, "labeled")
    labels = [*AWKWARD_NAMES, *["=1+1"] * 3]
    expected = {item.path: label for item, label in zip(labeled, labels, strict=True)}
    write_table(tmp_path / "base.csv", ["path", "label"], expected.items())
    pool = create_items(14, os.fsdecode(b'a,"b";=\xff'), suggestion="__proto__", group="=lot 1")
    doubtful = [replace(item, current_label="=1+1", doubt=0.9, suggestion="قطة") for item in labeled[-3:]]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_page(doubtful + pool, AWKWARD_NAMES)
    press_keys(page, "1 2 3 4 5 6 7 8 9 a s")
    create_class(page, ' -new, "one";=2 ')
    page.reload()
    press_keys(page, "1 0 ArrowRight k a x")
    sources = [str(tmp_path / "base.csv"), str(save_list())]

    splits = ImageFiles({"labeled": sources}, image_size=16, cache_dir=str(tmp_path / "cache")).load()
    pool_labels = [*AWKWARD_NAMES, "__proto__", None, *['-new, "one";=2'] * 2, None]
    expected |= dict(zip((item.path for item in pool + doubtful), [*pool_labels, "=1+1", "قطة", None], strict=True))
    rows = zip(splits.labeled.rows, splits.labeled.labels, strict=True)
    assert {splits.names[row]: splits.classes[label] for row, label in rows} == {
        path: label for path, label in expected.items() if label
    }
    assert splits.groups[splits.names.index(pool[0].path)] == "=lot 1"
    assert {url for url in requests if not url.startswith("data:")} == {page.url}
    assert page.locator("#classes bdi").all_text_contents()[:-1] == AWKWARD_NAMES


def test_saved_list_has_the_bytes_of_write_table(page, open_page, create_items, save_list, tmp_path):
    names = ["=1+1", "'+a", "-7", "-\u0667", 'a; "@b', "-7 b"]
    items = create_items(len(names), group="g")
    open_page(items)
    for name in names:
        create_class(page, name)
    header = "path label group suggestion probability new_class cluster previous_label doubt".split()  # noqa: SIM905
    rows = [
        [item.path, name, "g", "dog", 0.5, "yes", None, None, None] for item, name in zip(items, names, strict=True)
    ]
    write_table(tmp_path / "expected.csv", header, rows)
    assert save_list().read_bytes() == (tmp_path / "expected.csv").read_bytes()


def test_policy_allows_no_remote_source(page, open_page):
    open_page([])
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'; img-src data:;")


def test_save_is_disabled_without_an_answer(page, open_page, create_items):
    open_page(create_items(2))
    press_keys(page, "Enter Space s")
    assert page.locator("#save").is_disabled()
    assert page.locator("#progress").text_content() == "0 of 2 answered, 1 skipped, 0 unsaved"


@pytest.mark.parametrize(
    ("class_count", "keys", "expected"),
    [
        (10, "1 0 9", ["c1", "c10", "c9"]),
        (27, "2 7 3 2 8 1 Backspace 2 Enter", ["c27", "c3", "c2"]),
        (1000, "1 0 0 0 9 9 9 / c 5 0 ArrowDown Enter", ["c1000", "c999", "c500"]),
    ],
)
def test_keys_select_any_class(page, open_page, create_items, class_count, keys, expected):
    open_page(create_items(3), [f"c{number}" for number in range(1, class_count + 1)])
    press_keys(page, keys)
    assert get_captions(page) == expected


def test_integer_class_is_selected_by_its_name(page, open_page, create_items):
    open_page(create_items(2), ["0", "10", "2"])
    press_keys(page, "2 1 0")
    assert get_captions(page) == ["2", "10"]


def test_mouse_labels_the_clicked_image(page, open_page, create_items):
    open_page(create_items(3))
    page.locator("main img").nth(2).click()
    page.get_by_role("button", name="3 fox").click()
    page.locator("main [data-action=accept]").nth(1).click()
    assert get_captions(page) == ["No label", "dog", "fox"]


def test_arrow_down_selects_the_next_section(page, open_page, create_items):
    open_page(create_items(2, "member", cluster=1) + create_items(3))
    press_keys(page, "ArrowRight ArrowDown 1")
    assert get_captions(page).index("cat") == 3


def test_zoom_enlarges_the_current_image(page, open_page, create_items):
    open_page(create_items(2))
    press_keys(page, "z ArrowRight")
    image, zoomed_image = page.locator("main img").nth(1), page.locator("#zoom img")
    assert zoomed_image.get_attribute("src") == image.get_attribute("src")
    assert (image.bounding_box()["width"], zoomed_image.bounding_box()["width"]) == (16, 480)


def test_cluster_label_preserves_individual_answers(page, open_page, create_items):
    open_page(create_items(1, "other", cluster=2) + create_items(4, cluster=1))
    press_keys(page, "s 1 g")
    create_class(page, "owl")
    assert get_captions(page) == ["Skipped", "cat", "owl", "owl", "No label"]


def test_undo_reverts_a_cluster_and_its_new_class(page, open_page, create_items):
    open_page(create_items(3, cluster=1))
    press_keys(page, "1 g")
    create_class(page, "owl")
    press_keys(page, "u 4 2")
    assert get_captions(page) == ["cat", "dog", "No label"]


def test_new_class_refuses_the_names_that_check_labels_does_not_accept(page, open_page, create_items):
    classes = ["cat", "7", "straße", "red fox", "é"]
    names = ["Cat", "ｃａｔ", "cat.", "c\u200bat", "007", "+7.0", "STRASSE", "red  fox", "e\u0301"]  # noqa: RUF001
    names += ["NA", "#N/A", "??", "-1", "Unlabeled images", "to do", "none", "cats", "70", "redfox"]
    open_page(create_items(2), classes)
    for name in names:
        try:
            is_expected = not check_labels([LabelOccurrence(label, "list", "") for label in [*classes, name]], ())
        except SawtkError:
            is_expected = False
        create_class(page, name)
        assert page.locator("#new-class").is_hidden() == is_expected, name
        page.keyboard.press("u" if is_expected else "Escape")


def test_regenerated_page_keeps_only_the_answers_that_apply(page, open_page, create_items):
    kept, resized, removed_class, relabeled, new_class = create_items(5)
    replaced = create_items(1, "replaced")
    open_page([*replaced, kept, resized, removed_class, relabeled, new_class])
    press_keys(page, "1 1 2 3 1")
    create_class(page, "owl")
    items = [new_class, removed_class, replace(resized, pixels=resized.pixels[::2, ::2]), kept]
    open_page([*items, *create_items(1, "replaced"), replace(relabeled, current_label="cat")], ["ant", "dog", "cat"])
    assert get_captions(page) == ["owl", "No label", "dog", "cat", "No label", "Not checked"]


def test_unsaved_answers_of_an_earlier_page_can_be_saved(page, open_page, create_items, save_list):
    items = create_items(3)
    open_page(items[:2])
    press_keys(page, "1")
    save_list()
    press_keys(page, "3")
    open_page(items[2:])
    rows = read_rows(save_list("Save them"))
    assert [(unescape_cell(row["path"]), row["label"]) for row in rows] == [(items[1].path, "fox")]


def test_pages_of_other_directories_share_no_answers(page, open_page, create_items):
    items = create_items(1)
    open_page(items)
    press_keys(page, "1")
    open_page(items, directory="other")
    assert get_captions(page) == ["No label"]


def test_second_tab_receives_the_answers(page, open_page, create_items):
    open_page(create_items(2))
    second_page = page.context.new_page()
    second_page.goto(page.url)
    press_keys(page, "1")
    expect(second_page.locator("main .answer").first).to_have_text("✓ cat")


def test_rounds_have_distinct_file_names_that_the_page_shows(page, open_page, create_items, save_list):
    page.clock.set_fixed_time(0)
    names = []
    for item in create_items(2):
        open_page([item])
        press_keys(page, "1")
        names.append(Path(save_list()).name)
    assert names[0] != names[1]
    assert page.locator("#fit-argument").inner_text() == f"--labeled {names[1]}"


def test_unavailable_storage_is_reported_and_answers_can_be_saved(page, open_page, create_items, save_list):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied'); }})")
    open_page(create_items(1))
    assert page.locator("#storage-warning").is_visible()
    press_keys(page, "3")
    assert [row["label"] for row in read_rows(save_list())] == ["fox"]

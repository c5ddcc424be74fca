"""The report, in a browser."""

from dataclasses import replace
from datetime import date

import pytest
from browser import LAPTOP, PHONE, has_no_horizontal_overflow, open_checked_page
from playwright.sync_api import expect
from support import LABELS, MARKUP, TEXTS, TOPICS, make_corpus, make_nlp

from spacy_weak.report.corpus_analysis import Group
from spacy_weak.utils.formatting import truncate_text

pytestmark = pytest.mark.slow

WORDS = " ".join(TOPICS.values()).split()
COUNT_LINES_SCRIPT = """(cell) => {
  const range = new Range();
  range.selectNodeContents(cell);
  return range.getClientRects().length;
}"""


@pytest.fixture
def open_report(chromium, tmp_path):
    def open_report(report, screen=LAPTOP):
        report.to_html(tmp_path / "report.html")
        return open_checked_page(chromium, (tmp_path / "report.html").as_uri(), screen)

    return open_report


@pytest.fixture(scope="module")
def nine_label_report(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path, labels=WORDS[::3][:9])[1].fit(
        [f"{t} " * 12 for t in TEXTS]
    )
    return replace(report, corpus_name="tickets.csv")


def get_displayed_text(page):
    return tuple(page.locator("#reading > :not(button)").all_text_contents())


def get_dot_centres(page):
    page.locator("#map").scroll_into_view_if_needed()
    script = "(all) => all.map((dot) => dot.getBoundingClientRect().toJSON())"
    boxes = page.locator("circle").evaluate_all(script)
    return [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]


@pytest.mark.parametrize("clean", [True, False])
def test_hovering_dot_shows_markup_as_text(tiny_encoder_path, open_report, clean):
    # The markup biases the names, and without their shares one would take every text.
    labels = [{"name": f"{name} {MARKUP}", "keywords": [name], "share": 0.5} for name in LABELS[:2]]
    texts = [f"{text} {MARKUP}" for text, _ in make_corpus((15, 15, 0))]
    report = make_nlp(tiny_encoder_path, labels=labels, clean=clean)[1].fit(texts)
    with open_report(replace(report, corpus_name=MARKUP)) as page:
        for point, position in zip(report.map, get_dot_centres(page), strict=True):
            page.mouse.move(*position)
            assert get_displayed_text(page) == (truncate_text(point.label, 100), point.text)
        assert not page.locator("img").count()
        assert MARKUP[:50] in page.title()


def test_arrow_keys_reach_every_dot_of_selected_label(nine_label_report, open_report):
    expected_texts = {
        point.text.strip()
        for point in nine_label_report.map
        if point.label == nine_label_report.labels[0].name
    }
    with open_report(nine_label_report) as page:
        page.press("#legend [data-label='0']", "Enter")
        assert page.locator("circle:not(.dim)").count() == len(expected_texts)
        page.focus("#map")
        seen = set()
        for key in ["ArrowLeft"] * len(expected_texts) + ["ArrowRight"] * len(expected_texts):
            page.keyboard.press(key)
            seen.add(get_displayed_text(page)[1])
        page.keyboard.press("Escape")
        assert seen == expected_texts
        assert not page.locator("circle.dim").count()


def test_phone_navigates_from_label_to_its_texts(nine_label_report, open_report):
    label = nine_label_report.labels[0]
    with open_report(nine_label_report, PHONE) as page:
        assert has_no_horizontal_overflow(page)
        assert page.title() == f"Fit report: tickets.csv, {date.today()}"
        assert page.evaluate("legend.scrollHeight <= legend.clientHeight")
        sizes = page.locator("#rounds td:nth-child(3)").all()
        assert {cell.evaluate(COUNT_LINES_SCRIPT) for cell in sizes} == {1}
        page.touchscreen.tap(*get_dot_centres(page)[5])
        assert get_displayed_text(page)[0] == nine_label_report.map[5].label
        page.tap("#unpin")

        page.tap("#legend [data-label='0']")
        page.get_by_text("Read its texts").tap()
        text = page.locator("#label-list li").first
        assert 0 < text.bounding_box()["y"] < PHONE["viewport"]["height"]
        assert label.typical[0].text not in text.inner_text()
        text.get_by_text("more").tap()
        assert f"{label.typical[0].text} less score " in text.inner_text()
        page.get_by_text("Back to the shares").tap()
        page.get_by_text("Show all labels").tap()
        assert not page.locator("circle.dim").count()


def test_filter_searches_500_labels(tiny_encoder_path, open_report):
    names = [f"{a} {b}" for a in WORDS for b in WORDS if a != b][:500]
    with open_report(make_nlp(tiny_encoder_path, labels=names)[1].fit(TEXTS), PHONE) as page:
        assert has_no_horizontal_overflow(page)
        assert page.locator("#legend [data-label]:visible").count() == 15
        page.get_by_text("485 smaller labels").tap()
        assert page.locator("#legend [data-label]:visible").count() == 500
        page.fill("#filter", "GOAL COACH")
        assert 0 < page.locator("#labels details:visible").count() < 10


@pytest.fixture(scope="module")
def many_label_report(tiny_encoder_path):
    names = [f"{first} {second}" for first in WORDS for second in WORDS if first != second][:64]
    return make_nlp(tiny_encoder_path, labels=names)[1].fit(TEXTS)


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_clicked_dot_pins_whole_text_inside_viewport(nine_label_report, open_report, screen):
    points = nine_label_report.map
    index = max(range(len(points)), key=lambda index: points[index].y)
    assert len(points[index].text) > 300
    with open_report(nine_label_report, screen) as page:
        page.evaluate("map.scrollIntoView({ block: 'end' })")
        centres = get_dot_centres(page)
        page.mouse.click(*centres[index])
        page.mouse.move(*min(centres, key=lambda centre: centre[1]))
        expect(page.locator("#reading")).to_be_in_viewport(ratio=1)
        assert get_displayed_text(page)[1] == points[index].text.strip()
        page.keyboard.press("Escape")
        expect(page.locator("#reading")).to_be_hidden()


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_map_stays_visible_beside_64_labels(many_label_report, open_report, screen):
    with open_report(many_label_report, screen) as page:
        page.get_by_text("49 smaller labels").click()
        page.click("#legend [data-label='45']")
        expect(page.locator("#map")).to_be_in_viewport(ratio=0.99)
        label_list = page.locator("#label-list")
        assert label_list.evaluate("(list) => list.scrollHeight <= list.clientHeight")


def test_escape_in_search_box_clears_filter(many_label_report, open_report):
    with open_report(many_label_report) as page:
        page.click("#legend [data-label='0']")
        page.fill("#filter", "no such label")
        expect(page.locator("#filter-status")).to_have_text("Showing 0 of 64 labels.")
        page.keyboard.press("Escape")
        expect(page.locator("#filter")).to_be_focused()
        expect(page.locator("#filter")).to_have_value("")
        expect(page.locator("#labels details:visible")).to_have_count(64)


def test_label_selects_texts_for_which_it_is_not_top(tiny_encoder_path, open_report):
    texts = [*TEXTS, *(f"{TOPICS['sports']} {TOPICS['cooking']} {word}" for word in WORDS)]
    examples = [(text, ["sports", "cooking"]) for text in texts[len(TEXTS) :]]
    nlp, textcat = make_nlp(tiny_encoder_path, exclusive=False)
    report = textcat.fit(texts, examples=examples)
    predictions = [textcat.predicted_labels(doc) for doc in nlp.pipe(texts)]
    assert any(len(names) > 1 for names in predictions)
    with open_report(report) as page:
        for index, label in enumerate(report.labels):
            page.click(f"#legend [data-label='{index}']")
            expected_count = sum(label.name in names for names in predictions)
            assert page.locator("circle:not(.dim)").count() == expected_count


def test_verdict_links_to_command_that_can_be_copied(nine_label_report, open_report):
    report = replace(nine_label_report, measurement="Accuracy 50%, on 2 random texts.")
    with open_report(report) as page:
        page.click("#verdict >> text=the teach command")
        expect(page.locator("#step-teach")).to_be_in_viewport()
        page.click("#step-teach button")
        expect(page.locator("#step-teach button")).to_have_text("Copied")
        assert page.evaluate("String(getSelection())").startswith("python -m spacy weak teach ")


@pytest.mark.parametrize("exclusive", [True, False])
def test_parent_label_selects_texts_of_its_leaves(tiny_encoder_path, open_report, exclusive):
    children = [
        {"name": word, "parents": [name]} for name in LABELS for word in TOPICS[name].split()[:2]
    ]
    report = make_nlp(tiny_encoder_path, labels=[*LABELS, *children], exclusive=exclusive)[1].fit(
        TEXTS
    )
    with open_report(report, PHONE) as page:
        assert has_no_horizontal_overflow(page)
        assert page.get_by_text("Under sports").count() == 2
        page.locator("#legend [data-label]", has_text="sports").tap()
        assert page.locator("circle:not(.dim)").count() > 10
        page.get_by_text("Read its texts").tap()
        assert page.locator(":focus .name").inner_text() == "sports"


@pytest.mark.parametrize(
    ("other", "predicted", "advised"), [(None, "sports", True), ("rest", "rest", False)]
)
def test_other_is_advised_only_if_unset(tiny_encoder_path, other, predicted, advised):
    report = make_nlp(tiny_encoder_path, other=other)[1].fit(TEXTS)
    vars(report)["groups"] = [Group(["ladder"], 0.1, predicted, ["a ladder"])]
    assert ("--other" in report.to_html()) == advised


def test_group_that_mentions_its_label_is_omitted(tiny_encoder_path, monkeypatch):
    texts = [f"{text} weather" if "rain" in text else text for text in TEXTS]
    analysis = make_nlp(tiny_encoder_path)[1].fit(texts)._analysis
    rows = [
        [n for n, text in enumerate(analysis.texts) if word in text] for word in ("rain", "goal")
    ]
    monkeypatch.setattr(
        "spacy_weak.report.corpus_analysis.find_missing_label_groups", lambda *_: rows
    )
    assert [group.given for group in analysis.find_groups()] == ["sports"]

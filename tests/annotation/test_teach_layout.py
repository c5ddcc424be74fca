"""The annotation page's layout, side panes and finish screen, in a browser."""

import pytest
from browser import LAPTOP, PHONE, has_no_horizontal_overflow, open_checked_page
from playwright.sync_api import expect
from support import TOPICS
from teach_page import (
    GOLD,
    PageClient,
    press_keys,
    read_sheet,
    run_in_background,
    serve_page,
    start_loop_fixture,  # noqa: F401
    write_corpus,
)

pytestmark = pytest.mark.slow

WORDS = " ".join(TOPICS.values()).split()
MANY_LABELS = ",".join([f"{a} {b}" for a in WORDS for b in WORDS if a != b][:64])
BOXES_SCRIPT = """(all) => all.map((element) => ({
  name: element.querySelector("bdi")?.textContent,
  ...element.getBoundingClientRect().toJSON(),
}))"""


def get_boxes(page, selector):
    return page.locator(selector).evaluate_all(BOXES_SCRIPT)


@pytest.mark.parametrize("labels", [None, MANY_LABELS], ids=["3 labels", "64 labels"])
def test_text_is_largest_and_buttons_do_not_move(start_loop, chromium, labels):
    write_corpus([text * (1 + 30 * (index % 2)) for index, text in enumerate(GOLD)])
    loop = start_loop(labels)
    for screen in (PHONE, LAPTOP):
        with serve_page(loop) as url, open_checked_page(chromium, url, screen) as page:
            expect(page.locator("#card")).to_be_focused()
            selector = "#choices button, #actions button, #finish"
            initial_boxes = get_boxes(page, selector)
            for _ in range(5):
                press_keys(page, "1")
                assert get_boxes(page, selector) == initial_boxes
            text_box, choices_box = get_boxes(page, "#text, #choices")
            assert text_box["height"] > choices_box["height"]
            expect(page.locator("#actions")).to_be_in_viewport(ratio=1)
            assert has_no_horizontal_overflow(page)
            if screen is PHONE:
                page.evaluate("document.querySelectorAll('details').forEach((d) => d.open = true)")
                boxes = get_boxes(page, ":is(button, summary, select):visible")
                assert min(min(box["width"], box["height"]) for box in boxes) >= 44


def test_last_of_64_labels_is_reachable_without_typing(start_loop, chromium):
    loop = start_loop(MANY_LABELS)
    with serve_page(loop) as url, open_checked_page(chromium, url, PHONE) as page:
        expect(page.locator("#choices button")).to_have_count(64)
        expect(page.locator("#more")).to_contain_text("64 labels")
        name = page.locator("#choices bdi").last.inner_text()
        with page.expect_response("**/answer?*"):
            page.locator("#choices button").last.tap()
    assert read_sheet()[0]["label"] == name


def test_old_answer_is_corrected_from_history(start_loop, chromium):
    tab = PageClient(loop := start_loop())
    questions = [tab.answer_question(["sports"]) for _ in range(12)]
    loop.refit()
    with serve_page(loop) as url, open_checked_page(chromium, url) as page:
        expect(page.locator("#counts tr").first).to_contain_text("sports12")
        assert len(page.get_attribute("#curve-line", "points").split()) == 2
        page.click("#history-pager >> text=Next")
        expect(page.locator("#history button")).to_have_count(2)
        page.locator("#history button").last.click()
        expect(page.locator("#text")).to_have_text(questions[0]["text"])
        press_keys(page, "3")
        expect(page.locator("#text")).to_have_text(tab.state["question"]["text"])
        expect(page.locator("#counts tr").first).to_contain_text("sports11")
        assert dict(loop.session.get_examples("teach"))[questions[0]["text"]] == ["weather"]
        page.locator("#history button").last.click()
        page.keyboard.press("Escape")
        expect(page.locator("#text")).to_have_text(tab.state["question"]["text"])
    assert len(read_sheet()) == 12


def test_search_pages_list_every_match_with_highlights(start_loop, chromium):
    write_corpus([f"{text} Parcel" for text in GOLD])
    loop = start_loop()
    with serve_page(loop) as url, open_checked_page(chromium, url) as page:
        expect(page.locator("#card")).to_be_focused()
        page.keyboard.type("fparcel\n")
        numbers = []
        for page_number, hit_count in enumerate([30, 30, 20], 1):
            if page_number > 1:
                page.click("#hits-pager >> text=Next")
            expect(page.locator("#hits-pager")).to_contain_text(f"Page {page_number} of 3")
            expect(page.locator("#hits mark")).to_have_text(["Parcel"] * hit_count)
            numbers += page.locator("#hits input").evaluate_all("(all) => all.map((x) => x.value)")
        assert numbers == list(map(str, range(40, 120)))


def test_only_random_texts_are_asked_on_request(start_loop, chromium):
    loop = start_loop()
    with serve_page(loop) as url, open_checked_page(chromium, url) as page:
        expect(page.locator("#card")).to_have_class("teach")
        page.click("#only-random")
        expect(page.locator("#card")).to_have_class("measure")
        expect(page.locator("#card")).to_be_focused()
        for _ in range(3):
            press_keys(page, "1")
    assert [text for text, _ in loop.session.get_examples("measure")] == loop.session.texts[:3]


def test_other_is_renamed_on_page(start_loop, chromium):
    with serve_page(start_loop()) as url, open_checked_page(chromium, url) as page:
        expect(page.locator("#card")).to_be_focused()
        press_keys(page, "n")
        page.click("#editing summary")
        page.select_option("#edited", "other")
        page.fill("#new-name", "small talk")
        press_keys(page, "Enter")
        press_keys(page, "Escape", "n")
        expect(page.locator("#history b")).to_have_text(["small talk"] * 2)


def test_finish_screen_opens_report_after_server_stops(start_loop, chromium):
    tab = PageClient(loop := start_loop())
    for _ in range(4):
        tab.answer_question()
    run_in_background(loop)
    with open_checked_page(chromium, "about:blank") as blank_page:
        page = blank_page.context.new_page()
        with serve_page(loop) as url:
            page.goto(url)
            page.click("#finish")
            expect(page.locator("#report-link")).to_be_visible(timeout=60_000)
        expect(page.locator("#done-steps")).to_contain_text(
            "python -m spacy weak evaluate model model-answers.csv"
        )
        with page.expect_popup() as popup:
            page.click("#report-link")
        report = popup.value
        report.click("#legend [data-label='0']")
        expect(report.locator("#chosen")).to_be_visible()
        expect(report.locator("#verdict")).to_have_css("border-left-width", "6px")
        expect(report.locator("#legend i").first).to_have_css(
            "background-color", "rgb(0, 114, 178)"
        )

"""The annotation page in a browser."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import spacy
from browser import LAPTOP, PHONE, has_no_horizontal_overflow, open_checked_page
from playwright.sync_api import expect
from support import LABELS, MARKUP, TOPICS
from teach_page import (
    GOLD,
    PageClient,
    press_keys,
    read_sheet,
    run_in_background,
    serve_page,
    start_loop_fixture,  # noqa: F401
    write_sheet,
)

from spacy_weak.report.corpus_analysis import Group

pytestmark = pytest.mark.slow


def test_whole_session_works_with_keyboard_only(start_loop, chromium):
    loop = start_loop()
    with serve_page(loop) as url, open_checked_page(chromium, url) as page:
        expect(page.locator("#card")).to_be_focused()
        first_suggestion = page.inner_text("#choices [aria-pressed=true] bdi")
        text = page.inner_text("#text")
        press_keys(page, "2")
        assert read_sheet()[0]["label"] == LABELS[1]
        press_keys(page, "u")
        assert page.inner_text("#text") == text
        assert not read_sheet()
        for keys in (["Enter"], ["s"], ["n"]):
            press_keys(page, *keys)
        assert "added the label" in page.inner_text("#last")
        assert not page.locator("#choices [aria-pressed=true]").count()
        assert "%" not in page.inner_text("#choices")
        text = page.inner_text("#text")
        page.reload()
        expect(page.locator("#text")).to_have_text(text)
        press_keys(page, "/", "WEA", "Enter")
        assert [row["label"] for row in read_sheet()] == [first_suggestion, "", "other", "weather"]

        page.keyboard.type("fgoal COACH\n")
        expect(page.locator("#found")).to_contain_text("texts")
        hit_count = page.locator("#hits input").count()
        unanswered_count = page.locator("#hits input:not(.answered)").count()
        press_keys(page, "Tab", "Tab", "Space", *["Tab"] * (hit_count + 1), "sp", "Tab", "Enter")
        assert [row["label"] for row in read_sheet()[-unanswered_count:]] == [
            "sports"
        ] * unanswered_count
        press_keys(page, "Escape", "l", "Tab", f"food {MARKUP}", "Enter")
        assert f"food {MARKUP}" in page.inner_text("#choices")
        assert not page.locator("img").count()

        run_in_background(loop)
        page.press("#finish", "Enter")
        expect(page.locator("#done")).to_contain_text("Saved the pipeline", timeout=60_000)
    textcat = spacy.load("model").get_pipe("weak_textcat")
    assert textcat.labels == ("sports", f"food {MARKUP}", "weather", "other")
    assert textcat.fit_metadata.example_count == 2 + unanswered_count
    assert "texts.jsonl" in Path("model-report.html").read_text()


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_multi_label_answer_among_500_labels(start_loop, chromium, screen):
    words = " ".join(TOPICS.values()).split()
    names = [f"{a} {b}" for a in words for b in words if a != b][:500]
    loop = start_loop(",".join(names), exclusive=False)
    with serve_page(loop) as url, open_checked_page(chromium, url, screen) as page:
        expect(page.locator("#choices button")).to_have_count(500)
        suggested = page.locator("#choices [aria-pressed=true] bdi").all_inner_texts()
        for name in (names[0], names[-1]):
            page.fill("#find", name)
            page.locator("#choices button").first.click()
        assert has_no_horizontal_overflow(page)
        press_keys(page, "Enter")
        press_keys(page, "Alt+n")
    assert set(read_sheet()[0]["label"].split("|")) == set(suggested) ^ {names[0], names[-1]}
    assert loop.session.get_examples("teach")[1][1] == []


def test_group_becomes_taxonomy_label(start_loop, chromium):
    loop = start_loop("play > sports,play > cooking")
    unreserved_texts = loop.session.get_candidate_texts()
    weather_texts = [text for text in unreserved_texts if GOLD[text] == "weather"][:5]
    loop.session.snapshot.groups[:] = [Group(["rain"], 0.3, "play > sports", weather_texts)]
    with serve_page(loop) as url, open_checked_page(chromium, url, PHONE) as page:
        expect(page.locator("#choices button")).to_have_count(2)
        page.tap("#grouping summary")
        page.fill("#groups input", "weather")
        press_keys(page, "Enter")
        page.check("#all")
        press_keys(page, "Enter")
        assert has_no_horizontal_overflow(page)
        assert page.locator("#choices button").count() == 3
    assert loop.session.get_examples("teach") == [(text, ["weather"]) for text in weather_texts]


@contextmanager
def open_page(chromium, loop, screen=LAPTOP):
    """Open the page with its clock paused, so that only `run_poll` and the test advance it."""
    with serve_page(loop) as url, open_checked_page(chromium, url, screen, is_paused=True) as page:
        expect(page.locator("#card")).to_be_focused()
        yield page


def run_poll(page):
    page.clock.run_for(1500)


def search_texts(page, query):
    page.evaluate("searching.open = true; found.textContent = ''")
    page.fill("#query", query)
    page.press("#query", "Enter")
    expect(page.locator("#found")).to_contain_text("text")


def label_first_hit(page, name):
    """Return the hit's checkbox, once the search that follows the labelling has been displayed."""
    checkbox = page.locator("#hits input").first
    number = checkbox.get_attribute("value")
    checkbox.check()
    page.select_option("#hit-labels", name)
    page.evaluate("found.textContent = ''")
    page.click("#labelling button")
    expect(page.locator("#found")).to_contain_text("text")
    return page.locator(f"#hits input[value='{number}']")


def get_label_keys(page):
    return page.evaluate(
        """Object.fromEntries([...document.querySelectorAll("#choices kbd")].map(
          (key) => [key.textContent, key.closest("button").querySelector("bdi").textContent]))"""
    )


def test_finish_saves_model_with_answer_corrected_in_sheet(start_loop, chromium):
    loop = start_loop()
    with open_page(chromium, loop) as page:
        text = page.text_content("#text")
        press_keys(page, "s")
        loop.refit()
        write_sheet([read_sheet()[0] | {"label": GOLD[text]}])
        run_in_background(loop)
        page.click("#finish")
        expect(page.locator("#done")).to_contain_text("Learned from 1 answer", timeout=60_000)
        expect(page.locator("#accuracy")).to_be_hidden()
    assert (
        spacy.load("model")
        .get_pipe("weak_textcat")
        .get_fingerprints("examples")
        .contains([text])[0]
    )


def test_status_reports_unlearned_sheet_edit(start_loop, chromium):
    loop = start_loop()
    with open_page(chromium, loop) as page:
        press_keys(page, "1")
        loop.refit()
        write_sheet([read_sheet()[0] | {"label": "weather"}])
        with page.expect_response("**/state?*") as response:
            run_poll(page)
        assert response.value.json()["status"] == "Learning…"
        expect(page.locator("#undo")).to_be_disabled()


def test_typing_among_64_labels_filters_and_triggers_no_shortcut(start_loop, chromium):
    words = " ".join(TOPICS.values()).split()
    names = [f"{first} {second}" for first in words for second in words if first != second][:62]
    with open_page(chromium, start_loop(",".join([*names, "music", "sunglasses"]))) as page:
        expect(page.locator("#more")).to_contain_text("type to find one")
        press_keys(page, "1")
        press_keys(page, "music", "Enter")
        press_keys(page, "Sunglasses", "Enter")
        assert [row["label"] for row in read_sheet()][1:] == ["music", "sunglasses"]
        assert page.inner_text("#undo kbd") == "Alt+U"
        press_keys(page, "Alt+u")
        assert len(read_sheet()) == 2


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["tap", "click"])
def test_double_click_answers_one_text(start_loop, chromium, screen):
    with open_page(chromium, start_loop(), screen) as page:
        button = page.locator("#choices button").first
        click_button = button.tap if screen is PHONE else button.click
        answer_requests = []
        page.on("request", lambda request: "/answer?" in request.url and answer_requests.append(1))
        click_button()
        expect(page.locator("#last")).to_contain_text("Answered")
        page.clock.run_for(200)
        click_button()
        with page.expect_response("**/state?*"):
            run_poll(page)
        assert len(answer_requests) == len(read_sheet()) == 1
        with page.expect_response("**/answer?*"):
            page.click("#skip")
        assert len(read_sheet()) == 2


def test_number_keys_survive_label_edits_and_restart(start_loop, chromium):
    expected_keys = dict(zip("123", LABELS, strict=True))
    with open_page(chromium, start_loop()) as page:
        press_keys(page, "n")
        assert get_label_keys(page) == expected_keys
        page.click("#editing summary")
        for name in ("art", "bikes", "cars", "dogs", "eggs", "fish", "golf", "hats"):
            page.fill("#added-name", name)
            press_keys(page, "Enter")
            if len(expected_keys) < 10:
                expected_keys[str((len(expected_keys) + 1) % 10)] = name
        assert get_label_keys(page) == expected_keys
        page.select_option("#edited", "weather")
        page.fill("#new-name", "air")
        press_keys(page, "Enter")
        page.select_option("#edited", "sports")
        page.select_option("#into", "cooking")
        page.focus("#merge button")
        press_keys(page, "Enter")
        expected_keys |= {"1": "cooking", "3": "air"}
        assert get_label_keys(page) == expected_keys
    with open_page(chromium, start_loop()) as page:
        assert get_label_keys(page) == expected_keys
        press_keys(page, "3")
    assert read_sheet()[-1]["label"] == "air"


def test_undo_after_restart_restores_corrected_answer(start_loop, chromium):
    with open_page(chromium, start_loop()) as page:
        search_texts(page, "goal coach")
        checkbox = label_first_hit(page, "cooking")
        checkbox.check()
        page.select_option("#hit-labels", "weather")
        page.focus("#labelling button")
        press_keys(page, "Enter")
    assert [row["label"] for row in read_sheet()] == ["weather"]
    with open_page(chromium, start_loop()) as page:
        press_keys(page, "u")
    assert [row["label"] for row in read_sheet()] == ["cooking"]


def test_bulk_label_keeps_other_labels_unless_replace_is_ticked(start_loop, chromium):
    with open_page(chromium, start_loop(exclusive=False)) as page:
        search_texts(page, "goal coach")
        checkbox = label_first_hit(page, "cooking")
        for name, replaces, expected in [
            ("weather", False, "cooking|weather"),
            ("sports", True, "sports"),
        ]:
            checkbox.check()
            page.set_checked("#replace", replaces)
            page.select_option("#hit-labels", name)
            page.evaluate("found.textContent = ''")
            page.click("#labelling button")
            expect(page.locator("#found")).to_contain_text("text")
            assert [row["label"] for row in read_sheet()] == [expected]


def test_undo_clears_answer_shown_on_search_hit(start_loop, chromium):
    with open_page(chromium, start_loop()) as page:
        search_texts(page, "goal coach")
        checkbox = label_first_hit(page, "cooking")
        expect(checkbox).to_have_class("answered")
        press_keys(page, "Escape", "u")
        expect(checkbox).not_to_have_class("answered")
        expect(page.locator("#hits")).not_to_contain_text("cooking")


def test_successful_poll_clears_connection_error(start_loop, chromium):
    with open_page(chromium, start_loop()) as page:
        page.route("**/state?*", lambda route: route.abort(), times=1)
        run_poll(page)
        expect(page.locator("#error")).to_contain_text("does not respond")
        run_poll(page)
        expect(page.locator("#error")).to_be_hidden()


def test_page_shows_accuracy_range_and_held_out_count(start_loop, chromium):
    tab = PageClient(loop := start_loop())
    for index in range(8):
        tab.answer_question(None if index == 7 else "gold")
    with open_page(chromium, loop) as page:
        expect(page.locator("#accuracy")).to_have_text("Accuracy 50% to 100%")
        search_texts(page, "goal")
        expect(page.locator("#found")).to_contain_text("held out for the random sample")

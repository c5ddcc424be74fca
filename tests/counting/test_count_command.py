"""`weak count` on files and review sheets, and its page in a browser."""

import csv
import random
from collections import Counter
from datetime import datetime

import openpyxl
import pytest
from browser import LAPTOP, PHONE, has_no_horizontal_overflow, open_checked_page
from support import LABELS, MARKUP, TEXTS, make_corpus, make_nlp

pytestmark = pytest.mark.slow

# In March, weather replaces most of sports.
MONTH_SIZES = {"01": (60, 40, 10), "02": (60, 40, 10), "03": (15, 40, 55)}
ROWS = [
    {"text": text, "created_at": f"{1 + index % 28:02}/{month}/2025", "topic": label}
    for month, sizes in MONTH_SIZES.items()
    for index, (text, label) in enumerate(make_corpus(sizes, seed=int(month)))
]
# The gold labels, by which the model is wrong on every cooking text that mentions soup.
GOLD = {row["text"]: "sports" if "soup" in row["text"] else row["topic"] for row in ROWS}
TRUE_COUNTS = Counter(GOLD[row["text"]] for row in ROWS)


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def get_counts(rows):
    return {row["label"]: int(row["count"]) for row in rows}


@pytest.fixture
def tickets(tmp_path):
    return write_csv(tmp_path / "tickets.csv", ROWS)


@pytest.fixture
def run_count(cli, model_directory, tickets, tmp_path):
    """Return a function that counts the tickets, and returns the CSV rows and the summary."""

    def run_count(*options, model=model_directory):
        summary = cli("weak", "count", model, tickets, "--output", tmp_path / "out.csv", *options)
        return read_csv(tmp_path / "out.csv"), summary

    return run_count


@pytest.fixture
def draw_sheet(cli, model_directory, tickets, tmp_path):
    """Return a function that draws a review sheet, and returns its rows with their answers."""

    def draw_sheet(purpose="measure", row_count=120, gold=GOLD):
        path = tmp_path / f"{purpose}.csv"
        cli(
            "weak",
            "review",
            model_directory,
            tickets,
            path,
            "--purpose",
            purpose,
            "--rows",
            row_count,
        )
        return [row | {"label": gold[row["text"]]} for row in read_csv(path)]

    return draw_sheet


@pytest.fixture
def open_page(chromium, run_count, tmp_path):
    def open_page(*options, screen=LAPTOP):
        run_count("--output", tmp_path / "counts.html", *options)
        return open_checked_page(chromium, (tmp_path / "counts.html").as_uri(), screen)

    return open_page


def test_counts_without_checked_rows_are_marked_unchecked(run_count):
    rows, summary = run_count()
    assert get_counts(rows) == Counter(row["topic"] for row in ROWS)
    assert {(row["status"], row["count_low"]) for row in rows} == {("unchecked", "")}
    assert "The counts are unchecked" in summary
    assert "tickets.csv checked.xlsx --purpose measure" in summary


def test_counts_by_month_list_the_change_with_a_text(run_count):
    rows, summary = run_count("--period", "month")
    weather = [(r["month"], r["count"], r["change"]) for r in rows if r["label"] == "weather"]
    assert weather == [("2025-01", "10", ""), ("2025-02", "10", ""), ("2025-03", "55", "higher")]
    example = summary.split(
        "weather rose from 9.1% in 2025-01 \N{EN DASH} 2025-02 to 50.0% in 2025-03\n"
    )[1]
    location, text = example.splitlines()[0].split(": ")
    row = ROWS[int(location.split()[1]) - 2]
    assert (row["text"], row["topic"], row["created_at"][3:5]) == (text, "weather", "03")


def test_random_sheet_corrects_the_counts(run_count, draw_sheet, tmp_path):
    rows, summary = run_count("--checked", write_csv(tmp_path / "sheet.csv", draw_sheet()))
    assert "using 120 checked texts" in summary
    for row in rows:
        assert int(row["count_low"]) <= TRUE_COUNTS[row["label"]] <= int(row["count_high"])
    sports = next(row for row in rows if row["label"] == "sports")
    assert int(sports["predicted_count"]) < int(sports["count_low"])


def test_teach_sheet_corrects_only_its_own_rows(run_count, draw_sheet, tmp_path):
    answers = draw_sheet("teach", 60)
    rows, summary = run_count("--checked", write_csv(tmp_path / "sheet.csv", answers))
    answered = {row["text"]: row["label"] for row in answers}
    assert get_counts(rows) == Counter(answered.get(row["text"], row["topic"]) for row in ROWS)
    assert "The counts are unchecked" in summary


def test_searched_rows_do_not_bias_the_correction(run_count, draw_sheet, tmp_path):
    answers = draw_sheet()
    unsampled_texts = GOLD.keys() - {row["text"] for row in answers}
    blank_row = dict.fromkeys(answers[0], "")
    answers += [
        blank_row | {"text": text, "label": "weather", "purpose": "search"}
        for text in unsampled_texts
        if GOLD[text] == "weather"
    ]
    rows, summary = run_count("--checked", write_csv(tmp_path / "sheet.csv", answers))
    assert "using 120 checked texts" in summary
    assert get_counts(rows)["weather"] == pytest.approx(TRUE_COUNTS["weather"], abs=5)


def test_model_labelled_rows_are_not_answers(run_count, draw_sheet, tmp_path):
    answers = [row | {"purpose": "model-labelled"} for row in draw_sheet()]
    rows, _ = run_count("--checked", write_csv(tmp_path / "sheet.csv", answers))
    assert get_counts(rows) == Counter(row["topic"] for row in ROWS)


def test_repeated_text_counts_exactly_and_represents_no_other_row(
    run_count, draw_sheet, tickets, tmp_path
):
    write_csv(tickets, ROWS + [ROWS[0] | {"text": "fog fog snow rain"}] * 500)
    assert "line 332 occurs in 500 rows" in run_count()[1]
    answers = draw_sheet(gold=GOLD | {"fog fog snow rain": "sports"})
    counts = get_counts(run_count("--checked", write_csv(tmp_path / "sheet.csv", answers))[0])
    assert counts["sports"] == pytest.approx(TRUE_COUNTS["sports"] + 500, abs=15)
    assert counts["weather"] == pytest.approx(TRUE_COUNTS["weather"], abs=5)


def test_sheet_with_only_corrections_is_refused(
    cli, model_directory, tickets, draw_sheet, tmp_path
):
    answers = [
        row | {"label": ""} if row["label"] == row["predicted_label"] else row
        for row in draw_sheet(row_count=300)
    ]
    sheet = write_csv(tmp_path / "sheet.csv", answers)
    assert "type ok" in cli(
        "weak", "count", model_directory, tickets, "--checked", sheet, fails=True
    )


def test_sheet_of_earlier_months_corrects_a_new_file(run_count, draw_sheet, tickets, tmp_path):
    write_csv(tickets, ROWS[:220])
    sheet = write_csv(tmp_path / "sheet.csv", draw_sheet(row_count=200))
    write_csv(tickets, ROWS[220:])
    rows, summary = run_count("--checked", sheet)
    assert "not drawn from all of this file" in summary
    true_counts = Counter(GOLD[row["text"]] for row in ROWS[220:])
    for row in rows:
        assert int(row["count_low"]) <= true_counts[row["label"]] <= int(row["count_high"])
    assert get_counts(rows)["weather"] == pytest.approx(true_counts["weather"], abs=3)


def test_examples_of_the_fit_are_not_a_random_sample(run_count, tiny_encoder_path, tmp_path):
    examples = random.Random(0).sample(sorted(GOLD.items()), 40)
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, examples=examples)
    nlp.to_disk(tmp_path / "model")
    sheet = write_csv(tmp_path / "gold.csv", [{"text": t, "label": label} for t, label in examples])
    _, summary = run_count("--checked", sheet, model=tmp_path / "model")
    assert "trained on 40 checked texts" in summary
    assert "The counts are unchecked" in summary


def test_each_label_set_is_counted_and_corrected_by_its_column(
    run_count, tiny_encoder_path, tmp_path
):
    nlp, _ = make_nlp()
    nlp.remove_pipe("weak_textcat")
    for name, labels in {"subject": LABELS, "place": ["stadium", "oven"]}.items():
        config = {
            "labels": labels,
            "label_prefix": f"{name}:",
            "model": {"encoder": tiny_encoder_path},
        }
        nlp.add_pipe("weak_textcat", name=name, config=config).fit(TEXTS)
    nlp.to_disk(tmp_path / "model")
    gold = [{"text": text, "subject": label} for text, label in GOLD.items()]
    options = ("--checked", write_csv(tmp_path / "gold.csv", gold), "--output", tmp_path / "a.html")
    rows, summary = run_count(*options, model=tmp_path / "model")
    statuses = [(row["label_set"], row["status"]) for row in rows]
    assert statuses == [("subject", "corrected")] * 3 + [("place", "unchecked")] * 2
    assert get_counts(rows[:3]) == TRUE_COUNTS
    assert "--label-set place" in summary
    rows, _ = run_count("--label-set", "place", model=tmp_path / "model")
    assert get_counts(rows).keys() == {"stadium", "oven"}


def test_rows_without_text_are_left_out(run_count, tickets):
    write_csv(tickets, [ROWS[0] | {"text": " ", "created_at": "99"}, *ROWS])
    rows, summary = run_count("--period", "year")
    assert {row["row_count"] for row in rows} == {"330"}
    assert "Left out 1 row with no text" in summary


def test_workbook_links_each_change_to_its_texts(cli, model_directory, tmp_path):
    source = openpyxl.Workbook()
    source.active.append(["text", "opened"])
    for row in ROWS:
        source.active.append([row["text"], datetime.strptime(row["created_at"], "%d/%m/%Y")])
    source.save(tmp_path / "in.xlsx")
    options = ("--period", "month", "--output", tmp_path / "out.xlsx")
    cli("weak", "count", model_directory, tmp_path / "in.xlsx", *options)
    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert ("weather", "unchecked", 10, 10, 55) in list(workbook["Counts"].values)
    changes = list(workbook["Changes"].rows)[1:]
    assert len(changes) == 2
    for label, *_, link in changes:
        text_row = workbook["Texts"][link.hyperlink.location.removeprefix("Texts!A")]
        row = ROWS[text_row[2].value - 2]
        assert (row["topic"], row["text"]) == (label.value, text_row[3].value)


def test_group_that_looks_like_a_formula_stays_text(run_count, tickets, tmp_path):
    write_csv(tickets, [row | {"label": "=1+1"} for row in ROWS])
    rows, _ = run_count("--by", "label", "--output", tmp_path / "out.xlsx")
    assert rows[0]["input_label"] == "'=1+1"
    sheets = openpyxl.load_workbook(tmp_path / "out.xlsx")
    cells = [c for sheet in sheets for row in sheet.rows for c in row if c.value == "=1+1"]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.html"])
def test_output_replaces_only_earlier_counts(cli, model_directory, tickets, tmp_path, name):
    command = ("weak", "count", model_directory, tickets, "--output", tmp_path / name)
    (tmp_path / name).write_text("label,count\nmine,1\n")
    assert "--overwrite" in cli(*command, fails=True)
    assert (tmp_path / name).read_text() == "label,count\nmine,1\n"
    cli(*command, "--overwrite")
    cli(*command)


def test_no_texts_option_quotes_no_text(run_count, tmp_path):
    outputs = ("--output", tmp_path / "a.html", "--output", tmp_path / "a.xlsx")
    _, summary = run_count("--period", "month", "--no-texts", *outputs)
    assert "Texts" not in openpyxl.load_workbook(tmp_path / "a.xlsx").sheetnames
    content = summary + (tmp_path / "a.html").read_text("utf-8")
    assert not any(text in content for text in GOLD)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "city"], "'created_at', 'topic'. Correct --by"),
        (["--period", "hour"], "'day', 'week', 'month'"),
        (["--by", "topic", "--period", "month"], "Expected dates in the column 'topic'"),
        (["--output", "counts.pdf"], "'.html', '.xlsx', '.csv'"),
    ],
)
def test_invalid_option_names_the_choices(cli, model_directory, tickets, options, message):
    assert message in cli("weak", "count", model_directory, tickets, *options, fails=True)


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_change_opens_its_texts_on_screen(open_page, screen):
    expected = {row["text"] for row in ROWS[220:] if row["topic"] == "weather"}
    with open_page("--period", "month", screen=screen) as page:
        assert has_no_horizontal_overflow(page)
        assert "unchecked" in page.locator(".status").inner_text()
        page.locator(".change", has_text="weather").get_by_text("Texts of 2025-03").click()
        box = page.locator("dialog li").first.bounding_box()
        assert 0 < box["y"] < page.viewport_size["height"] - box["height"]
        page.get_by_text("Show more").click()
        assert set(page.locator("dialog li p").all_inner_texts()) == expected
        page.keyboard.press("Escape")
        assert page.locator("dialog").is_hidden()


def test_bar_heights_follow_the_selected_measure(open_page, tickets):
    write_csv(tickets, ROWS + ROWS[:110])
    with open_page("--period", "month") as page:
        bars = page.locator("article", has_text="sports").locator("b").all()
        for measure, expected in (
            ("Share of rows", [1, 1, 0.25]),
            ("Number of rows", [1, 0.5, 0.125]),
        ):
            page.get_by_label(measure).check()
            heights = [bar.bounding_box()["height"] for bar in bars]
            assert [height / heights[0] for height in heights] == pytest.approx(expected, abs=0.01)


def test_interval_line_spans_the_end_of_its_bar(open_page, draw_sheet, tmp_path):
    with open_page("--checked", write_csv(tmp_path / "sheet.csv", draw_sheet())) as page:
        assert "corrected" in page.locator(".status").inner_text()
        button = page.locator(".totals button").first
        bar, line = (button.locator(tag).bounding_box() for tag in "bi")
        assert bar["x"] < line["x"] < bar["x"] + bar["width"] < line["x"] + line["width"]
        button.click()
        assert "95% interval" in page.locator("dialog").inner_text()


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_page_shows_markup_as_text(open_page, tickets, screen):
    write_csv(
        tickets, [{"text": f"{r['text']} {MARKUP}", MARKUP: r["topic"] + MARKUP} for r in ROWS]
    )
    with open_page("--by", MARKUP, screen=screen) as page:
        page.locator("article button", has_text="100.0%").first.click()
        assert page.locator("dialog li p").first.inner_text().endswith(MARKUP)
        assert page.locator("img").count() == 0
        assert has_no_horizontal_overflow(page)


def test_daily_charts_fit_a_phone(open_page):
    with open_page("--period", "day", "--no-texts", screen=PHONE) as page:
        assert page.locator("article").first.locator("button").count() == 84
        assert has_no_horizontal_overflow(page)
        page.locator(".totals button").first.click()
        assert "135 of 330 rows" in page.locator("dialog").inner_text()


@pytest.mark.parametrize(("row_count", "has_advice"), [(30, True), (120, False)])
def test_small_sample_gets_advice_to_check_more(
    run_count, draw_sheet, tmp_path, row_count, has_advice
):
    sheet = write_csv(tmp_path / "sheet.csv", draw_sheet(row_count=row_count))
    summary = " ".join(run_count("--checked", sheet)[1].split())
    assert ("check about 200 random texts" in summary) == has_advice

// The measured accuracy, its curve, and the counts per label.
const CURVE_BOX = { left: 38, right: 306, top: 8, bottom: 92 };
const MAX_COUNTED_LABELS = 200;

// The latest response's summary of each label, by name.
let labelSummaries = new Map();
const progressListeners = [];

function showAccuracy() {
  const { minimum, maximum, interval, text_count: textCount, skipped_count: skippedCount } = state.accuracy;
  const isMeasured = textCount > skippedCount;
  const accuracy = formatPercent(minimum) + (skippedCount ? ` to ${formatPercent(maximum)}` : "");
  $("accuracy").textContent = isMeasured ? `Accuracy ${accuracy}` : "Accuracy not measured yet";
  $("interval").textContent = isMeasured
    ? `95% interval ${interval.map(formatPercent).join(" to ")}, on ${formatCount(textCount, "random text")}`
      + (skippedCount ? `, including ${skippedCount} skipped that may be right or wrong.` : ".")
    : "Every fourth text is drawn at random, and measures the accuracy.";
  $("taught").textContent = `${formatCount(state.taught, "answer")} to learn from.`;
  $("status").textContent = state.status;
  $("only-random").checked = state.asks_only_random;
}

function showCurve(allPoints) {
  const points = allPoints.filter((point) => point.text_count > point.skipped_count);
  const maxCount = Math.max(10, ...allPoints.map((point) => point.answer_count));
  const { left, right, top, bottom } = CURVE_BOX;
  const formatPoints = (getValue) => points.map((point) => {
    const x = left + ((right - left) * point.answer_count) / maxCount;
    return `${x.toFixed(1)},${(bottom - (bottom - top) * getValue(point)).toFixed(1)}`;
  });
  const band = [...formatPoints((point) => point.interval[1]), ...formatPoints((point) => point.interval[0]).reverse()];
  $("curve-band").setAttribute("points", band.join(" "));
  $("curve-line").setAttribute("points", formatPoints((point) => point.minimum).join(" "));
  $("curve-end").textContent = maxCount;
  const values = points.map((point) => `${formatPercent(point.minimum)} after ${formatCount(point.answer_count, "answer")}`);
  $("curve").ariaLabel = `Accuracy curve: ${values.join(", ") || "not measured yet"}`;
}

function showCounts(summaries) {
  const rows = summaries.slice(0, MAX_COUNTED_LABELS).map(({ name, answer_count: answerCount, share }) => createElement(
    "tr",
    {},
    createElement("td", {}, createElement("bdi", {}, name)),
    createElement("td", { className: answerCount ? "" : "muted" }, answerCount.toLocaleString("en")),
    createElement("td", {}, formatPercent(share)),
  ));
  $("counts").replaceChildren(...rows);
  const omittedCount = summaries.length - rows.length;
  $("counts-note").textContent = omittedCount ? `${formatCount(omittedCount, "more label")} with fewer answers.` : "";
}

const loadProgress = createLoader("progress", ({ curve, labels: summaries }) => {
  labelSummaries = new Map(summaries.map((summary) => [summary.name, summary]));
  showCurve(curve);
  showCounts(summaries.length > MAX_COUNTED_LABELS ? summaries.toSorted((first, second) => second.answer_count - first.answer_count) : summaries);
  for (const listener of progressListeners) listener();
});

$("only-random").onchange = async ({ target: { checked } }) => {
  await sendAction("sampling", { only_random: checked }, checked ? "Asking only random texts." : "Asking all kinds of text.");
  focusQuestion();
};

stateListeners.push((previous) => {
  showAccuracy();
  if (previous?.step !== state.step || previous.fit_count !== state.fit_count) loadProgress();
});

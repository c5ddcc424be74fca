// The card with the text to label, and its buttons.
const NUMBER_KEYS = "1234567890";
const MAX_LISTED_LABELS = 1000;
const MAX_SUGGESTIONS = 3;
const MAX_SHORT_TEXT_CHARACTERS = 400;
const DOUBLE_CLICK_MILLISECONDS = 500;

// The history entry whose answer the card is correcting, or null while it shows the question.
let correction = null;
// Identifies the rendered question, so that a poll does not reset the user's selection.
let renderedQuestionKey;
let selectedNames = new Set();
// The label name of each of NUMBER_KEYS.
let keyNames = [];
// By label name. The buttons outlive a question, so that their positions and scrolling do too.
let labelButtons = new Map();
let questionChangeTime = -Infinity;

const hasManyLabels = () => labels.initial_count > NUMBER_KEYS.length;

function getDisplayedQuestion() {
  return correction ? { text: correction.text, purpose: "correction", predicted: correction.answer, likeliest: [] } : state.question;
}

function setCorrection(entry) {
  correction = entry;
  showQuestion();
  focusQuestion();
}

function showQuestion() {
  const question = getDisplayedQuestion();
  const prompts = { correction: "Change your answer.", measure: "A random text, so no suggestion." };
  const prompt = labels.exclusive ? "Which label fits?" : "Which labels fit?";
  $("ask").textContent = question ? `${prompt} ${prompts[question.purpose] ?? ""}` : "No text is left.";
  $("text").textContent = question?.text ?? "Press “Finish and save”.";
  $("text").className = question?.text.length > MAX_SHORT_TEXT_CHARACTERS ? "long" : "";
  $("text").scrollTop = 0;
  $("card").className = question?.purpose ?? "";
  $("card").dataset.number = question?.number ?? "";
  $("answering").hidden = $("none").disabled = $("skip").disabled = !question;
  $("skip").lastChild.textContent = correction ? " Cancel" : " Skip";
  $("find").value = "";
  selectedNames = new Set(question?.predicted?.filter((name) => labels.offered.includes(name)));
  showChoices();
}

function createLabelButton(name) {
  const properties = { title: labels.descriptions.get(name) ?? "", onclick: () => selectLabel(name) };
  return createElement("button", properties, createElement("span", { className: "keys" }), createElement("bdi", {}, name), createElement("small", {}));
}

function updateLabelButton(button, name, scores) {
  const keys = [...NUMBER_KEYS].filter((_, index) => keyNames[index] === name);
  button.ariaPressed = String(selectedNames.has(name));
  button.firstChild.replaceChildren(...keys.map((key) => createElement("kbd", {}, key)));
  button.lastChild.textContent = scores.has(name) ? formatPercent(scores.get(name)) : "";
  return button;
}

// Returns the names that match the label filter: the best match first, or else in a fixed order.
function getMatchingNames() {
  const words = normalizeText($("find").value).split(/\s+/).filter(Boolean);
  const names = hasManyLabels() ? labels.offered : [...new Set([...labels.key_order.filter(Boolean), ...labels.offered])];
  if (!words.length) return names;
  const getMatchRank = (name) => (normalizeText(name) === words.join(" ") ? 0 : normalizeText(name).startsWith(words[0]) ? 1 : 2);
  return names.filter((name) => words.every((word) => normalizeText(name).includes(word)))
    .sort((first, second) => getMatchRank(first) - getMatchRank(second));
}

function showChoices() {
  const scores = new Map(getDisplayedQuestion()?.likeliest);
  // Keys follow the scores only if there were too many labels for fixed keys from the start.
  keyNames = (hasManyLabels() ? [...new Set([...scores.keys(), ...labels.key_order])] : labels.key_order).slice(0, NUMBER_KEYS.length);
  const names = getMatchingNames();
  const buttons = names.slice(0, MAX_LISTED_LABELS).map((name) => {
    if (!labelButtons.has(name)) labelButtons.set(name, createLabelButton(name));
    return updateLabelButton(labelButtons.get(name), name, scores);
  });
  const list = $("choices");
  if (buttons.length !== list.children.length || buttons.some((button, index) => button !== list.children[index])) {
    // While a filter shortens the list, it keeps its height.
    list.style.height = $("find").value ? `${list.offsetHeight}px` : "";
    list.replaceChildren(...buttons);
  }
  const suggestedNames = hasManyLabels() ? [...scores.keys()].slice(0, MAX_SUGGESTIONS) : [];
  $("suggestions").replaceChildren(...suggestedNames.map((name) => updateLabelButton(createLabelButton(name), name, scores)));
  $("more").textContent = describeChoices(names.length);
  $("accept").disabled = !selectedNames.size;
}

function describeChoices(matchCount) {
  if (!matchCount) return "No label has those letters.";
  if (!labels.exclusive && selectedNames.size) return `Selected: ${[...selectedNames].join(", ")}`;
  if (matchCount > MAX_LISTED_LABELS) return `${formatCount(matchCount - MAX_LISTED_LABELS, "more label")}: type to find one.`;
  return $("choices").scrollHeight > $("choices").clientHeight ? `${formatCount(matchCount, "label")}: scroll, or type to find one.` : "";
}

function selectLabel(name) {
  if (labels.exclusive) return submitAnswer([name]);
  // A keyboard user stays on the button. After a click, Enter must submit the answer.
  const keepsFocus = $("choices").querySelector(":focus-visible") && !$("find").value;
  if (!selectedNames.delete(name)) selectedNames.add(name);
  $("find").value = "";
  showChoices();
  if (!keepsFocus) $("card").focus({ preventScroll: true });
}

// `names` is empty for "none of these", and null to skip the text.
async function submitAnswer(names) {
  if (!getDisplayedQuestion()) return;
  if (correction && !names) return setCorrection(null);
  const message = names ? `${correction ? "Changed to" : "Answered"}: ${names.join(", ") || (labels.other ?? "none of these")}` : "Skipped.";
  const previousLabelCount = labels.offered.length;
  const [path, row] = correction ? ["correction", { key: correction.key }] : ["answer", { numbers: [state.question.number] }];
  if (!(await sendAction(path, { ...row, names }, message))) return;
  if (labels.offered.length > previousLabelCount) $("last").append(". That added the label; Undo takes it back.");
  if (correction) {
    questionChangeTime = performance.now();
    setCorrection(null);
  }
  focusQuestion();
}

function focusQuestion() {
  $("card").focus({ preventScroll: true });
  const { top } = $("text").getBoundingClientRect();
  if (top < 0) $("card").scrollIntoView();
}

async function undoAction() {
  if (!(await sendAction("undo", { step: state.step }, "Undone."))) return;
  setCorrection(null);
}

labelListeners.push(() => {
  labelButtons = new Map();
  $("answering").classList.toggle("many", labels.offered.length > NUMBER_KEYS.length);
  $("suggestions").hidden = !hasManyLabels();
});

stateListeners.push((previous) => {
  if (previous && previous.question?.number !== state.question?.number) questionChangeTime = performance.now();
  $("undo").disabled = $("review-undo").disabled = !state.can_undo;
  const key = JSON.stringify([state.question, labels.version]);
  if (key !== renderedQuestionKey) showQuestion();
  renderedQuestionKey = key;
});

// The second click of a double click or tap would answer the next text. Keys have `detail` 0.
$("card").addEventListener("click", (event) => {
  const isTooEarly = performance.now() - questionChangeTime < DOUBLE_CLICK_MILLISECONDS;
  if (event.detail === 2 || (event.detail && isTooEarly)) event.stopPropagation();
}, { capture: true });

$("find").oninput = showChoices;
$("accept").onclick = () => submitAnswer([...selectedNames]);
$("none").onclick = () => submitAnswer([]);
$("skip").onclick = () => submitAnswer(null);
$("undo").onclick = undoAction;

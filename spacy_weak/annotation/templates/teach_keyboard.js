// The keyboard shortcuts.
const MAX_LABELS_WITH_LETTER_KEYS = 30;

// Returns a handler that opens a pane and focuses one of its controls.
function createPaneOpener(paneId, controlId) {
  return () => {
    $(paneId).open = true;
    (controlId ? $(controlId) : $(paneId).firstElementChild).focus();
  };
}

const shortcuts = {
  n: () => $("none").click(),
  s: () => $("skip").click(),
  u: () => $("undo").click(),
  f: createPaneOpener("searching", "query"),
  l: createPaneOpener("editing", "edited"),
  g: createPaneOpener("grouping"),
  h: createPaneOpener("history-pane"),
};

// With this many labels, letters type into the label filter.
function requiresAltKey() {
  return labels.offered.length > MAX_LABELS_WITH_LETTER_KEYS;
}

function startLabelFilter(text) {
  $("find").focus();
  $("find").value += text;
  showChoices();
}

function returnToQuestion() {
  if (correction && !$("find").value) return setCorrection(null);
  $("find").value = "";
  showChoices();
  $("card").focus();
}

// Returns the handler for a key press, or a falsy value to leave it to the browser.
function getKeyHandler({ key, code, altKey, target }) {
  if (altKey) {
    // On macOS, Option changes `key` to another character.
    const letter = /^[a-z]$/i.test(key) ? key : code.replace("Key", "");
    return target.matches("input, select") ? null : shortcuts[letter.toLowerCase()];
  }
  if (key === "Escape") return returnToQuestion;
  if (target === $("find") && key === "Enter") {
    return $("find").value.trim() ? () => $("choices").firstChild?.click() : () => $("accept").click();
  }
  if (target.matches("input, select")) return null;
  if (key === "Enter") return target.matches("button, summary") ? null : () => $("accept").click();
  if (key === "/") return () => $("find").focus();
  if (/^[0-9]$/.test(key)) {
    const name = keyNames[NUMBER_KEYS.indexOf(key)];
    return () => name && getDisplayedQuestion() && selectLabel(name);
  }
  if (!/^\p{L}$/u.test(key)) return null;
  return (!requiresAltKey() && shortcuts[key.toLowerCase()]) || (() => startLabelFilter(key));
}

document.addEventListener("keydown", (event) => {
  if (!state || isFinished || $("workspace").hidden || event.isComposing || event.ctrlKey || event.metaKey) return;
  const action = getKeyHandler(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down would answer one text after another.
  if (!event.repeat) action();
});

labelListeners.push(() => {
  for (const hint of document.querySelectorAll("[data-letter]")) hint.textContent = (requiresAltKey() ? "Alt+" : "") + hint.dataset.letter;
});

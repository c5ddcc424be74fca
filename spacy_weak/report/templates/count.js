// Shows the figure and the texts of the selected bar or change in a dialog.
const PAGE_SIZE = 50;
const data = JSON.parse(document.getElementById("texts").textContent);
const dialog = document.querySelector("dialog");
const list = document.getElementById("dialog-texts");
const moreButton = document.getElementById("more");
let selectedTexts = [];

// Return the embedded texts of a label in a range of groups, and the number of all its texts there.
function findTexts({ section, label, first = 0, last = Infinity }) {
  const texts = [];
  let totalCount = 0;
  for (const [group, [textCount, rows]] of Object.entries(data.cells[section][label] ?? {})) {
    if (Number(group) < Number(first) || Number(group) > Number(last)) continue;
    totalCount += textCount;
    // The rank interleaves the groups in proportion to their sizes.
    texts.push(...rows.map((row, index) => ({ group, row, rank: (index + 0.5) / textCount })));
  }
  return { texts: texts.sort((a, b) => a.rank - b.rank), totalCount };
}

function appendTexts() {
  const start = list.children.length;
  for (const { group, row } of selectedTexts.slice(start, start + PAGE_SIZE)) {
    const [lineNumber, text] = data.rows[row];
    const item = list.appendChild(document.createElement("li"));
    const location = [data.groups[group], `${data.unit} ${lineNumber}`].filter(Boolean).join(", ");
    item.append(
      Object.assign(document.createElement("p"), { textContent: text, dir: "auto" }),
      Object.assign(document.createElement("small"), { textContent: location }),
    );
  }
  moreButton.hidden = list.children.length >= selectedTexts.length;
}

function describeTexts(shownCount, totalCount) {
  if (!totalCount) return "No text here was given this label.";
  const amount = shownCount < totalCount ? `A random ${shownCount} of the ` : "The ";
  const noun = totalCount === 1 ? "text that was" : "distinct texts that were";
  return `${amount}${totalCount.toLocaleString("en")} ${noun} given this label. The model may be wrong about some.`;
}

document.addEventListener("click", ({ target }) => {
  // A click on the backdrop has the dialog as its target, as does one on its padding.
  if (target === dialog) dialog.close();
  const button = target.closest("[data-label]");
  if (!button) return;
  const { texts, totalCount } = data ? findTexts(button.dataset) : { texts: [] };
  selectedTexts = texts;
  document.getElementById("dialog-title").textContent = button.dataset.name;
  document.getElementById("dialog-figure").textContent = button.title || button.textContent;
  document.getElementById("dialog-note").textContent = data ? describeTexts(texts.length, totalCount) : "";
  list.replaceChildren();
  appendTexts();
  dialog.showModal();
  dialog.scrollTop = 0;
});
moreButton.addEventListener("click", appendTexts);

// The overview of all labels, on which the user keeps, renames, merges or deletes discovered ones.
const MAX_REVIEWED_LABELS = 300;

function setReviewOpen(isOpen) {
  $("review").hidden = !isOpen;
  $("workspace").hidden = isOpen;
  scrollTo(0, 0);
  if (isOpen) showReviewCards();
  else showQuestion();
  $(isOpen ? "review" : "card").focus({ preventScroll: true });
}

// Leaving a field saves it, so the click that leaves it must wait. Returns false if saving failed.
async function waitForPendingAction() {
  while (pendingAction) if (!(await pendingAction)) return false;
  return true;
}

async function saveReviewCard(card) {
  await waitForPendingAction();
  const { name, description } = card.elements;
  const [oldName, newName] = [card.dataset.name, name.value.trim()];
  if (newName === oldName && description.value === labels.descriptions.get(oldName)) return;
  // The card takes its new name first, so that the response does not replace it under the cursor.
  card.dataset.name = newName;
  const body = { name: oldName, new_name: newName, description: description.value };
  if (!(await sendAction("labels/describe", body, `Saved ${newName}.`))) card.dataset.name = name.value = oldName;
}

function createReviewCard(name) {
  const card = $("review-card").content.firstElementChild.cloneNode(true);
  const { elements } = card;
  card.dataset.name = name;
  elements.name.onchange = elements.description.onchange = () => saveReviewCard(card);
  elements.description.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), saveReviewCard(card));
  addSubmitHandler(card, () => saveReviewCard(card));
  elements.merge.onclick = async () => {
    if (!(await waitForPendingAction())) return;
    const body = { name: card.dataset.name, into: elements.into.value };
    if (!body.into) return setActionError(`Choose the label to merge ${body.name} into.`);
    await sendAction("labels/merge", body, `Merged ${body.name} into ${body.into}.`);
  };
  elements.delete.onclick = async (event) => {
    // The second click of a double click would delete the card that takes this one's position.
    if (event.detail > 1 || !(await waitForPendingAction())) return;
    await sendAction("labels/delete", { name: card.dataset.name }, `Deleted ${card.dataset.name}.`);
  };
  return card;
}

function showReviewCards() {
  if ($("review").hidden) return;
  const list = $("review-cards");
  const records = labels.named.slice(0, MAX_REVIEWED_LABELS);
  const names = new Set(records.map((record) => record.name));
  for (const card of [...list.children]) if (!names.has(card.dataset.name)) card.remove();
  const targets = getMergeTargets();
  records.forEach(({ name, description, keywords }, index) => {
    let card = [...list.children].find((child) => child.dataset.name === name);
    if (!card) list.insertBefore((card = createReviewCard(name)), list.children[index] ?? null);
    for (const [field, value] of [[card.elements.name, name], [card.elements.description, description]]) {
      if (field !== document.activeElement) field.value = value;
    }
    setOptions(card.elements.into, ["", ...targets.filter((target) => target !== name)]);
    card.elements.into.firstChild.text = "Merge into…";
    card.querySelector(".keywords").textContent = keywords.slice(0, 10).join(", ");
  });
  $("review-count").textContent = formatCount(labels.named.length, "label") + (labels.named.length > records.length ? `, of which the first ${records.length} are shown` : "");
  showReviewSummaries();
}

function showReviewSummaries() {
  for (const card of $("review-cards").children) {
    const summary = labelSummaries.get(card.dataset.name);
    if (!summary) continue;
    card.querySelector(".share").textContent = `${formatPercent(summary.share)} of the texts.`;
    card.querySelector("ul").replaceChildren(...summary.typical.slice(0, 3).map((text) => createElement("li", { dir: "auto" }, text)));
  }
}

labelListeners.push(showReviewCards);
progressListeners.push(showReviewSummaries);
stateListeners.push((previous) => {
  if (state.is_reviewing_labels !== (previous?.is_reviewing_labels ?? false)) setReviewOpen(state.is_reviewing_labels);
});
addSubmitHandler($("review-add"), async () => {
  const name = $("review-name").value.trim();
  if ((await waitForPendingAction()) && (await sendAction("labels/add", { name, description: "" }, `Added ${name}.`))) $("review-add").reset();
});
$("open-review").onclick = () => setReviewOpen(true);
$("review-undo").onclick = async () => (await waitForPendingAction()) && undoAction();
$("start").onclick = async () => {
  if ((await waitForPendingAction()) && (await sendAction("labels/confirm", {}, ""))) setReviewOpen(false);
};

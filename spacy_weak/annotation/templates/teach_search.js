// The search, the groups that may fit no label, and labelling the texts that either lists.
// The query and page index of the listed texts, or null if they are a group's.
let lastSearch = null;

const createExcerpt = (hit) => hit.segments.map(([text, isMatch]) => (isMatch ? createElement("mark", {}, text) : text));

function showHits(page) {
  const { total_count: matchCount, hits, held_out_count: heldOutCount } = page;
  $("found").textContent = `${formatCount(matchCount, "text")}.`
    + (heldOutCount ? ` Not shown: ${formatCount(heldOutCount, "text")} held out for the random sample.` : "");
  $("labelling").hidden = !hits.length;
  $("all").checked = $("replace").checked = false;
  $("hits").replaceChildren(...hits.map((hit) => {
    const checkbox = createElement("input", { type: "checkbox", value: hit.number });
    const row = createElement("label", { className: "hit" }, checkbox, createElement("span", { dir: "auto" }, ...createExcerpt(hit), " ", createElement("b", {})));
    showHitAnswer(checkbox, hit.answer);
    return row;
  }));
  showPager($("hits-pager"), page, (pageIndex) => searchTexts(lastSearch.query, pageIndex));
}

function showHitAnswer(checkbox, names) {
  const answerElement = checkbox.parentElement.querySelector("b");
  const text = names ? formatAnswer(names) : "";
  // The checkbox was ticked before the user saw this answer.
  if (answerElement.textContent !== text) checkbox.checked = false;
  answerElement.textContent = text;
  checkbox.classList.toggle("answered", Boolean(names));
}

async function refreshHitAnswers() {
  const { step } = state;
  const checkboxes = [...$("hits").querySelectorAll("input")];
  if (!checkboxes.length) return;
  const { answers } = await requestJson("answers", null, checkboxes.map((checkbox) => ["number", checkbox.value]));
  if (step === state.step) checkboxes.forEach((checkbox) => showHitAnswer(checkbox, answers[checkbox.value]));
}

const requestHits = createLoader("search", showHits);

function searchTexts(query, pageIndex) {
  if (query !== lastSearch?.query || pageIndex !== lastSearch.pageIndex) $("hits").scrollTop = 0;
  lastSearch = { query, pageIndex };
  return requestHits([["query", query], ["page", pageIndex]]);
}

async function showGroups() {
  const { groups } = await requestJson("groups");
  $("groups").replaceChildren(...groups.map((group) => {
    const name = createElement("input", { required: true, placeholder: "A name for these", ariaLabel: "A name for these texts" });
    const form = createElement("form", { className: "row" }, name, createElement("button", {}, "Add a label"));
    addSubmitHandler(form, async () => {
      const addedName = name.value.trim();
      if (!(await sendAction("labels/add", { name: addedName, description: "" }, `Added ${addedName}. Tick the texts that have it.`))) return;
      $("grouping").open = false;
      $("searching").open = true;
      lastSearch = null;
      showHits(group);
      $("hit-labels").value = addedName;
      $("all").focus();
    });
    return createElement(
      "article",
      {},
      createElement("b", {}, `${formatPercent(group.share)}: ${group.words.slice(0, 6).join(", ")}`),
      createElement("p", { className: "muted" }, `Now mostly ${group.given ?? "without a label"}`),
      createElement("ul", {}, ...group.hits.slice(0, 3).map((hit) => createElement("li", { dir: "auto" }, ...createExcerpt(hit)))),
      form,
    );
  }));
  if (!groups.length) $("groups").append(createElement("p", { className: "muted" }, "No such group stands out."));
}

addSubmitHandler($("search"), () => searchTexts($("query").value, 0));
addSubmitHandler($("labelling"), async () => {
  const numbers = [...$("hits").querySelectorAll(":checked")].map((box) => Number(box.value));
  const names = [...$("hit-labels").selectedOptions].map((option) => option.value);
  if (!numbers.length) return setActionError("Tick the texts to label first.");
  const message = `Labelled ${formatCount(numbers.length, "text")}: ${names.join(", ")}`;
  const onConflict = labels.exclusive || $("replace").checked ? "replace" : "add";
  if (!(await sendAction("answer", { numbers, names, on_conflict: onConflict }, message))) return;
  if (lastSearch) return searchTexts(lastSearch.query, lastSearch.pageIndex);
  showHits({ total_count: 0, page_index: 0, page_count: 1, hits: [] });
  $("found").textContent = message;
  focusQuestion();
});

labelListeners.push(() => {
  $("hit-labels").multiple = !labels.exclusive;
  $("replacing").hidden = labels.exclusive;
  // A blank first option prevents labelling with the first label by accident.
  setOptions($("hit-labels"), labels.exclusive ? ["", ...labels.offered] : labels.offered);
});
stateListeners.push((previous) => {
  if (previous && previous.step !== state.step) refreshHitAnswers().catch((error) => setActionError(error.message));
});
$("all").onchange = () => $("hits").querySelectorAll("input:not(.answered)").forEach((box) => (box.checked = $("all").checked));
$("grouping").ontoggle = () => $("grouping").open && showGroups().catch((error) => setActionError(error.message));

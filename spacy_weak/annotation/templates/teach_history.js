// The list of answers. Choosing one opens it on the card for correction.
let historyPageIndex = 0;

const requestHistory = createLoader("history", (page) => {
  historyPageIndex = page.page_index;
  $("history-count").textContent = page.total_count.toLocaleString("en");
  $("history").replaceChildren(...page.entries.map((entry) => createElement(
    "button",
    { title: "Change this answer", onclick: () => setCorrection(entry) },
    createElement("b", { className: entry.answer ? "" : "muted" }, createElement("bdi", {}, formatAnswer(entry.answer))),
    entry.is_random ? createElement("span", { className: "muted" }, " random text") : "",
    createElement("span", { dir: "auto", className: "excerpt" }, entry.text.slice(0, 200)),
  )));
  showPager($("history-pager"), page, loadHistory);
});

function loadHistory(pageIndex) {
  return requestHistory([["page", pageIndex], ["label", $("history-label").value]]);
}

labelListeners.push(() => {
  setOptions($("history-label"), ["", ...labels.offered]);
  $("history-label").firstChild.text = "All labels";
});
stateListeners.push((previous) => previous?.step !== state.step && loadHistory(historyPageIndex));
$("history-label").onchange = () => loadHistory(0);

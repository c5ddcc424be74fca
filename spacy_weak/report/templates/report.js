// Navigation, the label filter and the copy buttons. report_map.js follows in the same script.
const $ = (id) => document.getElementById(id);

function scrollAndFocus(element, control) {
  element.scrollIntoView();
  control.focus({ preventScroll: true });
}

// In a notebook's iframe, following a link would load the notebook's own URL.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    const target = $(link.getAttribute("href").slice(1));
    scrollAndFocus(target, target);
  };
}

for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => {
    // Unlike navigator.clipboard, this also works in a sandboxed iframe.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
  button.onblur = () => (button.textContent = "Copy");
}

for (const more of document.querySelectorAll(".texts button")) {
  more.onclick = () => {
    const isOpen = more.ariaExpanded !== "true";
    const [prefix, expanded] = more.parentElement.children;
    [prefix.hidden, expanded.hidden] = [isOpen, !isOpen];
    more.ariaExpanded = String(isOpen);
    more.textContent = isOpen ? "less" : "more";
  };
}

function filterLabels(query) {
  $("filter").value = query;
  const labels = [...$("label-list").children];
  for (const label of labels) {
    label.hidden = !label.querySelector("summary").textContent.toLowerCase().includes(query.trim().toLowerCase());
  }
  $("filter-status").textContent = `Showing ${labels.filter((label) => !label.hidden).length} of ${labels.length} labels.`;
}

$("filter")?.addEventListener("input", () => filterLabels($("filter").value));
$("filter")?.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  // The document's handler would move the focus to the shares.
  event.stopPropagation();
  filterLabels("");
});

// Formatting, and the construction of elements.
const $ = (id) => document.getElementById(id);
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const sortNames = (names) => names.toSorted(new Intl.Collator(undefined, { numeric: true }).compare);
const formatAnswer = (names) => (names ? names.join(", ") || "none" : "skipped");

// Users' texts and names only ever become text nodes.
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function setOptions(select, names) {
  const previousValue = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  if (names.includes(previousValue)) select.value = previousValue;
}

function addSubmitHandler(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

// Fills `container` with the buttons that call `loadPage` with the index of an adjacent page.
function showPager(container, { page_index: pageIndex, page_count: pageCount }, loadPage) {
  if (!container.children.length) {
    container.append(createElement("button", { type: "button" }, "Previous"), createElement("span", { className: "muted" }), createElement("button", { type: "button" }, "Next"));
  }
  const [previous, position, next] = container.children;
  Object.assign(previous, { disabled: pageIndex === 0, onclick: () => loadPage(pageIndex - 1) });
  Object.assign(next, { disabled: pageIndex === pageCount - 1, onclick: () => loadPage(pageIndex + 1) });
  position.textContent = `Page ${pageIndex + 1} of ${pageCount}`;
  container.hidden = pageCount < 2;
}

// The map: a dot's text, and the selection of one label's dots.
const buttons = [...document.querySelectorAll("#legend [data-label]")];
const dots = [...document.querySelectorAll("#map circle")].map((circle) => {
  // The <title> is the fallback without JavaScript. It is removed, as browsers show it with a delay.
  const [label, text] = circle.firstChild.textContent.split("\n");
  circle.firstChild.remove();
  const [colour, labelMask] = [circle.getAttribute("fill"), BigInt(circle.dataset.labels)];
  return { circle, label, text, colour, labelMask, x: circle.cx.baseVal.value, y: circle.cy.baseVal.value };
});
const POPUP_GAP_PIXELS = 12;
let visibleDots = dots, currentDot = null, isPinned = false;

const hasLabel = (dot, button) => Boolean((dot.labelMask >> BigInt(button.dataset.label)) & 1n);
const getPressedButton = () => buttons.find((button) => button.ariaPressed === "true");

// Displays the text of `dot` beside it, or closes the popup if `dot` is null.
function showText(dot, shouldPin = false) {
  if (dot === currentDot && shouldPin === isPinned) return;
  currentDot?.circle.classList.remove("current");
  [currentDot, isPinned] = [dot, shouldPin];
  const popup = $("reading");
  popup.hidden = !dot;
  popup.classList.toggle("pinned", isPinned);
  if (!dot) return;
  dot.circle.classList.add("current");
  const names = buttons.filter((button) => hasLabel(dot, button)).map((button) => button.firstChild.textContent);
  popup.querySelector("b").textContent = [...new Set([dot.label, ...names])].slice(0, 5).join(", ");
  popup.lastChild.textContent = dot.text;
  popup.lastChild.scrollTop = 0;
  positionPopup(popup, dot.circle.getBoundingClientRect());
}

// Puts the popup below the dot, or above it if it does not fit, and always inside the viewport.
function positionPopup(popup, dotBox) {
  const { clientWidth, clientHeight } = document.documentElement;
  const { offsetWidth: width, offsetHeight: height } = popup;
  const clamp = (value, maximum) => Math.max(POPUP_GAP_PIXELS, Math.min(value, maximum - POPUP_GAP_PIXELS));
  const fitsBelow = dotBox.bottom + height + 2 * POPUP_GAP_PIXELS <= clientHeight;
  const top = fitsBelow ? dotBox.bottom + POPUP_GAP_PIXELS : dotBox.top - POPUP_GAP_PIXELS - height;
  const panel = $("map-panel").getBoundingClientRect();
  popup.style.left = `${clamp(Math.max(panel.left, dotBox.left - width / 2), clientWidth - width) - panel.left}px`;
  popup.style.top = `${clamp(top, clientHeight - height) - panel.top}px`;
}

function findNearestDot({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform($("map").getScreenCTM().inverse());
  const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
  return visibleDots.reduce((best, dot) => (distance(dot) < distance(best) ? dot : best), visibleDots[0] ?? null);
}

function togglePin(event) {
  const dot = findNearestDot(event);
  const shouldPin = Boolean(dot) && !(isPinned && dot === currentDot);
  showText(shouldPin ? dot : null, shouldPin);
}

// Each arrow key steps through all the dots sorted along its axis, so that every dot is reachable.
const ARROWS = { ArrowRight: ["x", 1], ArrowLeft: ["x", -1], ArrowDown: ["y", 1], ArrowUp: ["y", -1] };

function showNextText(event) {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [axis, step] = ARROWS[event.key];
  const ordered = visibleDots.toSorted((one, other) => one[axis] - other[axis]);
  const dot = currentDot ? ordered[ordered.indexOf(currentDot) + step] : ordered.at(Math.min(step, 0));
  if (dot) showText(dot, true);
}

function selectLabel(button) {
  for (const candidate of buttons) candidate.ariaPressed = String(candidate === button);
  visibleDots = dots.filter((dot) => !button || hasLabel(dot, button));
  for (const dot of dots) {
    const isSelected = button && hasLabel(dot, button);
    dot.circle.classList.toggle("dim", Boolean(button) && !isSelected);
    // A text with several labels otherwise has the colour of its top label.
    dot.circle.setAttribute("fill", isSelected ? button.querySelector("i").style.background : dot.colour);
  }
  showText(null);
  $("chosen").hidden = !button;
  $("chosen").firstChild.textContent = `${visibleDots.length} of the ${dots.length} dots on the map.`;
  // Move the notice next to the label, so that it is visible on a phone.
  button?.after($("chosen"));
}

function clearSelection() {
  const button = getPressedButton();
  selectLabel(null);
  button?.focus();
}

if (dots.length) {
  $("map").onpointermove = (event) => isPinned || event.pointerType === "touch" || showText(findNearestDot(event));
  $("map").onpointerleave = () => isPinned || showText(null);
  $("map").onclick = togglePin;
  $("map").onkeydown = showNextText;
  $("unpin").onclick = () => {
    showText(null);
    $("map").focus({ preventScroll: true });
  };
}

for (const button of buttons) button.onclick = () => selectLabel(button === getPressedButton() ? null : button);
$("show-all").onclick = clearSelection;
document.addEventListener("keydown", (event) => event.key === "Escape" && clearSelection());
$("its-texts").onclick = () => {
  if ($("filter")) filterLabels("");
  const label = $("label-list").children[getPressedButton().dataset.label];
  label.open = true;
  scrollAndFocus(label, label.firstElementChild);
  label.append($("back"));
  $("back").hidden = false;
};
$("back").onclick = () => scrollAndFocus($("overview"), getPressedButton() ?? buttons[0]);

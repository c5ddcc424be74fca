// Saving, and the screen that follows it.
function setFinished(value) {
  isFinished = $("finish").hidden = document.querySelector("main").hidden = value;
  // The saved model's accuracy, on the finish screen, replaces that of the last refit.
  $("accuracy").hidden = value;
  $("done").hidden = !value;
}

function createStep({ title, explanation, command }) {
  const code = createElement("pre", {}, command);
  const button = createElement("button", { onblur: () => (button.textContent = "Copy") }, "Copy");
  button.onclick = async () => {
    await navigator.clipboard.writeText(command);
    button.textContent = "Copied";
  };
  return createElement("li", {}, createElement("b", {}, `${title}. `), explanation, createElement("div", { className: "command" }, code, button));
}

$("finish").onclick = async () => {
  if (!(await waitForPendingAction())) return;
  setFinished(true);
  pollError = "";
  setActionError("");
  $("done-title").textContent = "Learning the last answers, and saving…";
  try {
    const { lines, steps, report_html: reportHtml } = await requestJson("finish", {});
    $("done-title").textContent = "Saved. The command has finished.";
    $("done-lines").replaceChildren(...lines.map((line) => createElement("li", {}, line)));
    $("done-steps").replaceChildren(...steps.map(createStep));
    // A page from a server may not link to a file.
    $("report-link").href = URL.createObjectURL(new Blob([reportHtml], { type: "text/html" }));
    $("done-details").hidden = false;
    $("done").focus();
  } catch (error) {
    setFinished(false);
    setActionError(error.message);
  }
};

// Requests, errors and the shared state. teach.html joins this file and the others in one script.
const token = new URLSearchParams(location.search).get("token");
const POLL_INTERVAL_MILLISECONDS = 1500;

// The server's latest responses. api/serializers.py defines their keys.
let state;
let labels;
// Each part of the page adds the functions that render it. A state listener gets the previous state.
const labelListeners = [];
const stateListeners = [];
// The promise of the action in progress, or null.
let pendingAction = null;
let isFinished = false;
// Lets a poll discard a response that an action has made stale.
let actionCount = 0;
let actionError = "";
let pollError = "";

async function requestJson(path, body, query = []) {
  const url = `${path}?${new URLSearchParams([["token", token], ["labels", labels?.version], ...query])}`;
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(url, options).catch(() => {
    throw new Error(path === "state"
      ? "The command does not respond, so nothing more is saved. Earlier answers are safe. If it has stopped, run it again and open its new address."
      : "The command did not respond to the last action. Check its result, and repeat it if necessary.");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

function setActionError(message) {
  actionError = message;
  showError();
}

// A poll's error is displayed until the next successful poll or action.
function showError() {
  const message = pollError || actionError;
  if ($("error").textContent !== message) $("error").textContent = message;
  $("error").hidden = !message;
}

// Returns a function that requests `path` and renders the response, unless a later call overtook it.
function createLoader(path, showResponse) {
  let latestCall;
  return async (query = []) => {
    const call = (latestCall = {});
    try {
      const response = await requestJson(path, null, query);
      if (call === latestCall) showResponse(response);
    } catch (error) {
      if (!isFinished) setActionError(error.message);
    }
  };
}

// Sends an action and returns whether it succeeded. Only one can be pending, so that a second key
// press cannot answer a text that the user has not seen.
async function sendAction(path, body, successMessage) {
  if (pendingAction) return false;
  actionCount++;
  pendingAction = requestJson(path, body).then((latest) => {
    showState(latest);
    $("last").textContent = $("review-last").textContent = successMessage;
    pollError = "";
    setActionError("");
    return true;
  }).catch((error) => {
    setActionError(error.message);
    return false;
  }).finally(() => (pendingAction = null));
  return pendingAction;
}

function showState(latest) {
  const previous = state;
  state = latest;
  if (latest.labels) {
    const descriptions = new Map(latest.labels.named.map((label) => [label.name, label.description]));
    labels = { ...latest.labels, descriptions, offered: sortNames(latest.labels.offered) };
    for (const listener of labelListeners) listener();
  }
  for (const listener of stateListeners) listener(previous);
}

async function pollState() {
  const previousActionCount = actionCount;
  if (!pendingAction && !isFinished && !(document.hidden && state)) {
    try {
      const latest = await requestJson("state");
      if (actionCount === previousActionCount && !isFinished) showState(latest);
      pollError = "";
    } catch (error) {
      pollError = isFinished ? "" : error.message;
    }
    showError();
  }
  setTimeout(pollState, POLL_INTERVAL_MILLISECONDS);
}

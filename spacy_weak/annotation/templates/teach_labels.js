// The pane that adds, renames, describes, merges and deletes labels.
// Returns the labels, and the label for "none of these", which a merge adds if necessary.
const getMergeTargets = () => sortNames([...new Set([...labels.descriptions.keys(), labels.other ?? []].flat())]);

function showEditedLabel() {
  $("new-name").value = $("edited").value;
  $("description").value = labels.descriptions.get($("edited").value);
}

addSubmitHandler($("describe"), async () => {
  const body = { name: $("edited").value, new_name: $("new-name").value.trim(), description: $("description").value };
  if (!(await sendAction("labels/describe", body, `Saved ${body.new_name}.`))) return;
  $("edited").value = body.new_name;
  showEditedLabel();
});
addSubmitHandler($("merge"), async () => {
  const [name, into] = [$("edited").value, $("into").value];
  if (await sendAction("labels/merge", { name, into }, `Merged ${name} into ${into}.`)) $("into").value = "";
});
addSubmitHandler($("add"), async () => {
  const body = { name: $("added-name").value, description: $("added-description").value };
  if (await sendAction("labels/add", body, `Added ${body.name}.`)) $("add").reset();
});
$("delete").onclick = () => sendAction("labels/delete", { name: $("edited").value }, `Deleted ${$("edited").value}.`);
$("edited").onchange = showEditedLabel;

labelListeners.push(() => {
  setOptions($("into"), ["", ...getMergeTargets()]);
  setOptions($("edited"), sortNames([...labels.descriptions.keys()]));
  showEditedLabel();
});

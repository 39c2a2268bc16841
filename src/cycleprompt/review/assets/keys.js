
const STEP_KEYS = Array.from({ length: MAX_STEP_KEY + 1 }, (_, index) => String(index));

// `hint` is the footer's label. An `isEdit` shortcut exists only in review, and is not repeated while a key is held.
const SHORTCUTS = [
  { keys: ["j"], hint: "next", description: "Next item", execute: () => app.moveSelection(1) },
  { keys: ["k"], hint: "previous", description: "Previous item", execute: () => app.moveSelection(-1) },
  { keys: ["n"], isEdit: true, description: "Next item that is not reviewed", execute: () => app.selectNextUnreviewed() },
  { keys: ["a"], isEdit: true, hint: "accept", description: "Accept, and go to the next item", execute: () => editor.decide("accepted") },
  { keys: ["r"], isEdit: true, hint: "reject", description: "Reject, and go to the next item", execute: () => editor.decide("rejected") },
  { keys: ["e"], isEdit: true, opensEditor: true, hint: "edit", description: "Edit the text. Enter saves and accepts it; Esc cancels", execute: () => editor.open() },
  { keys: ["c"], isEdit: true, opensEditor: true, description: "Edit, with the first unsupported claim selected", execute: () => editor.open({ selectsClaim: true }) },
  { keys: STEP_KEYS, label: "0–9", isEdit: true, description: "Use the output of that step", execute: (key) => editor.chooseStep(Number(key)) },
  { keys: ["u"], isEdit: true, hint: "undo", description: "Undo the last change", execute: () => editor.undo() },
  { keys: ["f"], hint: "full size", description: "Show the image at full size; z zooms", execute: showFullSizeImage },
  { keys: ["/"], hint: "search", description: "Search. Enter returns to the list", execute: focusSearch },
  { keys: ["o"], description: "Switch between the items and the overview", execute: () => app.togglePage() },
  { keys: ["?"], hint: "all keys", description: "Show this list", execute: showHelp },
];
const LIST_MOVES = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

const listShortcuts = () => SHORTCUTS.filter((shortcut) => !shortcut.isEdit || (app.job && isReviewable(app.job)));
const renderKey = (shortcut) => html("kbd", {}, shortcut.label ?? shortcut.keys[0]);

function renderKeyHints() {
  const shortcuts = listShortcuts().filter((shortcut) => shortcut.hint);
  setChildren(getElement("key-hints"), shortcuts.map((shortcut) => html("span", {}, renderKey(shortcut), shortcut.hint)));
}

function showHelp() {
  const rows = listShortcuts().map((shortcut) => [html("dt", {}, renderKey(shortcut)), html("dd", {}, shortcut.description)]);
  setChildren(getElement("help"), html("h2", {}, "Keyboard shortcuts"), html("dl", {}, rows), renderButton("Close", "Esc", () => getElement("help").close()));
  getElement("help").showModal();
}

function showFullSizeImage() {
  const image = document.querySelector("#item .image img:not([hidden])");
  if (image) openViewer(image);
}

function focusSearch() {
  if (app.page !== "items") app.navigate({ page: "items" });
  if (!getElement("search").offsetParent) app.navigate({ item: "" });
  getElement("search").focus();
  getElement("search").select();
}

function handleDialogKey(event, dialog) {
  if (event.key === "z") dialog.classList.toggle("zoomed");
  if (event.key === "f" || event.key === "?") dialog.close();
}

// Characters typed while the editor waits for an earlier command are its text. They must not run as shortcuts.
let typeAhead = null;

function enqueueEditor(shortcut) {
  typeAhead = "";
  app.enqueue(() => {
    const text = typeAhead;
    typeAhead = null;
    shortcut.execute();
    if (text) editor.insertText(text);
  });
}

function handleKey(event) {
  const { target, key } = event;
  if (event.metaKey || event.ctrlKey !== event.altKey || event.isComposing || target.matches("textarea")) return; // Ctrl with Alt is AltGr
  const dialog = document.querySelector("dialog[open]");
  if (dialog) return handleDialogKey(event, dialog);
  if (typeAhead !== null) {
    event.preventDefault();
    if (key.length === 1) typeAhead += key;
    return;
  }

  const isControl = target.matches("input, select");
  if (target.matches("input") && (key === "Enter" || key === "Escape" || (key === "ArrowDown" && target.id === "search"))) {
    event.preventDefault();
    return getElement("list").focus();
  }
  if (target.id === "search") return;
  if (target.id === "list" && key in LIST_MOVES) {
    event.preventDefault();
    return (event.repeat && app.isBusy) || app.enqueue(() => app.moveSelection(LIST_MOVES[key]));
  }
  const shortcut = listShortcuts().find(({ keys }) => keys.includes(key));
  // In a filter, letters and digits choose a value, so they must not change an item.
  if (!shortcut || (shortcut.isEdit && (isControl || event.repeat || app.page !== "items"))) return;
  event.preventDefault();
  if (isControl) getElement("list").focus();
  if (shortcut.opensEditor) enqueueEditor(shortcut);
  else if (shortcut.execute === focusSearch) focusSearch();
  else if (!event.repeat || !app.isBusy) app.enqueue(() => shortcut.execute(key));
}


function canEditText(item, job) {
  return isReviewable(job) && (typeof item.output === "string" || (item.output === null && job.pipeline !== "imagine"));
}

function renderActions(item, job) {
  const renderDecision = (label, key, decision, tone) =>
    renderButton(label, key, () => app.enqueue(() => editor.decide(decision)), {
      class: tone,
      "aria-pressed": String(item.decision === decision),
      disabled: decision === "accepted" && item.output === null,
    });
  return html("div", { class: "actions" },
    renderDecision("Accept", "a", "accepted", "good"),
    renderDecision("Reject", "r", "rejected", "bad"),
    canEditText(item, job) && renderButton("Edit", "e", () => editor.open()),
    renderButton("Undo", "u", () => app.enqueue(() => editor.undo()), { disabled: !editor.canUndo(item) }));
}

// Saves the reviewer's changes to the selected item. A draft survives navigation, conflicts and failed requests.
class Editor {
  #drafts = new Map();
  #undoStack = []; // the row id of each edit in this tab
  #savedRevisions = new Map(); // by row id, so that undo cannot revert a change made elsewhere

  get isOpen() {
    return Boolean(getElement("editor"));
  }

  get hasDrafts() {
    return this.#drafts.size > 0;
  }

  canUndo(item) {
    return this.#undoStack.length > 0 || item.can_undo;
  }

  restoreDraft() {
    if (this.#drafts.has(app.item.row_id)) this.open();
  }

  // With `selectsClaim`, the first unsupported claim is selected, so that typing replaces it.
  open({ selectsClaim = false } = {}) {
    const { item, job } = app;
    if (!item || !canEditText(item, job)) return;
    if (!this.isOpen) setChildren(getElement("output"), this.#renderForm(item, isCodeJob(job)));
    const textarea = getElement("editor");
    const [range] = selectsClaim ? findUnsupportedRanges(textarea.value, item.details.claims ?? []) : [];
    textarea.style.height = `${textarea.scrollHeight + 32}px`;
    textarea.focus();
    textarea.setSelectionRange(...(range ?? [textarea.value.length, textarea.value.length]));
  }

  insertText(text) {
    const textarea = getElement("editor");
    textarea?.setRangeText(text, textarea.selectionStart, textarea.selectionEnd, "end");
    textarea?.dispatchEvent(new Event("input"));
  }

  cancel() {
    this.#drafts.delete(app.item.row_id);
    app.renderSelection();
    getElement("item").focus();
  }

  async decide(decision) {
    if (!app.item || this.isOpen) return;
    const isSaved = await this.#save({ action: decision === "accepted" ? "accept" : "reject" }, formatLabel(decision));
    if (isSaved) await app.moveSelection(1);
  }

  async chooseStep(index) {
    const text = app.item?.steps[index]?.output;
    if (this.isOpen || typeof text !== "string" || !canEditText(app.item, app.job)) return;
    await this.#save({ action: "choose", step: index }, `Chose step ${index} of`);
  }

  // Reverts this tab's latest edit, wherever it was, or else the selected item's latest edit.
  async undo() {
    if (this.isOpen) return;
    const rowId = this.#undoStack.pop();
    if (rowId !== undefined) await app.selectRow(rowId);
    if (!app.item?.can_undo) return showMessage("Nothing to undo.");
    await this.#save({ action: "undo", revision: this.#savedRevisions.get(rowId) ?? app.item.revision }, "Undid the last change to");
  }

  async #saveDraft() {
    if (!this.isOpen) return;
    const text = getElement("editor").value;
    this.#drafts.set(app.item.row_id, text);
    if (await this.#save({ action: "edit", text }, "Saved and accepted")) getElement("item").focus();
  }

  async #save(edit, description) {
    const { item } = app;
    let savedItem;
    try {
      savedItem = await source.saveEdit(item, edit);
    } catch (error) {
      if (error.item) app.updateItem(error.item);
      this.#showError(`Not saved. ${error.message}`, error.item);
      return false;
    }
    this.#drafts.delete(item.row_id);
    if (edit.action !== "undo" && savedItem.revision !== item.revision) this.#undoStack.push(item.row_id);
    this.#savedRevisions.set(item.row_id, savedItem.revision);
    app.updateItem(savedItem);
    if (savedItem.warning) this.#showError(savedItem.warning);
    else showMessage(`${description} ${item.id}`);
    return !savedItem.warning;
  }

  #showError(message, changedItem = null) {
    const showsBothTexts = this.isOpen && typeof changedItem?.output === "string";
    getElement("edit-error")?.remove();
    getElement("output")?.before(html("div", { id: "edit-error", class: "notice bad", role: "alert" },
      html("p", {}, message),
      showsBothTexts && [renderSection("Its present text", renderText(changedItem.output)), html("p", {}, "Save again to replace it with yours.")]));
    getElement("editor")?.focus();
    showMessage(message, "bad");
  }

  #renderForm(item, isCode) {
    const save = () => app.enqueue(() => this.#saveDraft());
    const onkeydown = (event) => {
      if (event.isComposing) return;
      const isSaveKey = event.key === "Enter" && (event.ctrlKey || event.metaKey || !(isCode || event.shiftKey));
      if (!isSaveKey && event.key !== "Escape") return;
      event.preventDefault();
      event.stopPropagation();
      if (!isSaveKey) return this.cancel();
      event.target.blur(); // keys pressed during the request are commands, not text
      save();
    };
    const oninput = (event) => this.#drafts.set(item.row_id, event.target.value);
    const attributes = { id: "editor", class: isCode && "code", dir: "auto", spellcheck: String(!isCode), "aria-label": "Text", onkeydown, oninput };
    return [
      html("textarea", attributes, this.#drafts.get(item.row_id) ?? item.output ?? ""),
      html("div", { class: "editor-actions" },
        renderButton("Save and accept", isCode ? "Ctrl+Enter" : "Enter", save, { class: "primary" }),
        renderButton("Cancel", "Esc", () => this.cancel())),
    ];
  }
}

const editor = new Editor();

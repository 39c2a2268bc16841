
// Renders any JSON value from a run, so that a custom cycle's fields need no code of their own.

const IMAGE_KEY = "$picture";
const MAX_TABLE_ROWS = 500;
const WORD_TONES = { agreed: "good", missing: "warning", wrong: "bad" };

const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isEmpty = (value) => value == null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);

function getImageUrl(value) {
  const digest = value?.[IMAGE_KEY];
  return typeof digest === "string" && /^[0-9a-f]{32}$/.test(digest) ? `pictures/${digest.slice(0, 2)}/${digest}.jpg` : null;
}

// The viewer opens with the image fitted to the window. A click or `z` switches to its natural size.
function openViewer(image) {
  const viewer = getElement("viewer");
  viewer.classList.remove("zoomed");
  setChildren(viewer,
    html("img", { src: image.currentSrc, alt: image.alt, onclick: () => viewer.classList.toggle("zoomed") }),
    renderButton("Close", "Esc", () => viewer.close()));
  viewer.showModal();
}

// `url` is displayed at once, and `originalUrl` replaces it when that has loaded. Either may be null.
function renderImage(label, url, originalUrl = null) {
  const image = html("img", { src: url, alt: label, hidden: !url, onclick: () => openViewer(image) });
  const note = html("figcaption", { class: "muted" });
  if (originalUrl) {
    const onload = () => Object.assign(image, { src: originalUrl, hidden: false });
    const onerror = () => setChildren(note, `The original is missing, changed or unreadable.${url ? " This is its thumbnail." : ""}`);
    html("img", { src: originalUrl, onload, onerror });
  }
  return html("figure", { class: "image" }, image, note);
}

function renderText(content, isCode = false) {
  return isCode ? html("pre", {}, content) : html("p", { class: "text", dir: "auto" }, content);
}

// The line numbers are generated content, so they are not copied with the code.
function renderNumberedCode(code, firstLine) {
  const lines = code.replace(/\r?\n$/, "").split(/\r?\n/).map((text, index) =>
    html("span", { class: "line", "data-line": firstLine + index }, `${text}\n`));
  return html("pre", { class: "numbered" }, lines);
}

function renderCell(name, value) {
  if (typeof value === "boolean" && name === "passed") return renderOutcomeBadge(value);
  if (name === "status" && typeof value === "string") return renderBadge(value, Object.hasOwn(WORD_TONES, value) ? WORD_TONES[value] : "");
  if (Array.isArray(value) && value.every((element) => typeof element !== "object")) return value.join(", ");
  return typeof value === "string" ? value : renderValue(value, name);
}

function renderRecords(records) {
  const names = [...new Set(records.flatMap(Object.keys))].filter((name) => records.some((record) => !isEmpty(record[name])));
  const rows = records.slice(0, MAX_TABLE_ROWS).map((record) => names.map((name) => renderCell(name, record[name])));
  const hiddenCount = records.length - rows.length;
  return [renderTable(names.map(formatLabel), rows), hiddenCount > 0 && html("p", { class: "muted" }, `and ${formatCount(hiddenCount, "more row")}`)];
}

function renderValue(value, label, isCode = false) {
  if (isEmpty(value)) return null;
  if (typeof value === "string") return renderText(value, isCode);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
  if (getImageUrl(value)) return renderImage(label, getImageUrl(value));
  if (isRecord(value)) {
    const fields = Object.entries(value).filter(([, field]) => !isEmpty(field));
    return html("dl", {}, fields.map(([name, field]) => [html("dt", {}, formatLabel(name)), html("dd", {}, renderValue(field, name, isCode))]));
  }
  if (value.every((element) => isRecord(element) && !getImageUrl(element))) return renderRecords(value);
  return html("ul", {}, value.map((element) => html("li", {}, renderValue(element, label, isCode))));
}

function renderField(label, value, isCode = false) {
  return !isEmpty(value) && renderSection(label, renderValue(value, label, isCode));
}

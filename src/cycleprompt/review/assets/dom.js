"use strict";
// Values from the run reach the page as text nodes or attributes, never as markup.

const getElement = (id) => document.getElementById(id);

// An attribute named "on..." is a listener. False, null and undefined attributes and children are omitted.
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function setChildren(element, ...children) {
  element.replaceChildren();
  populateElement(element, {}, children);
}

const html = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const clamp = (value, min, max) => Math.max(min, Math.min(max, value));
const formatInteger = (value) => String(value).replace(/\B(?=(\d{3})+$)/g, ",");
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatScore = (score) => score.toFixed(2);
const formatLabel = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

function formatCost(cost) {
  if (cost === null) return "unknown";
  return `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}`;
}

// `tone` is "good", "bad", "warning", "accent" or empty.
const renderBadge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
const renderSection = (title, ...content) => html("section", { class: "field" }, html("h4", {}, title), content);

function renderButton(label, key, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, label, key && html("kbd", { "aria-hidden": "true" }, key));
}

function renderTable(header, rows) {
  const renderRow = (cells, tag) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "table" }, html("table", {}, renderRow(header, "th"), rows.map((cells) => renderRow(cells, "td"))));
}

function showMessage(text, tone = "") {
  setChildren(getElement("message"), html("span", { class: tone }, text));
}

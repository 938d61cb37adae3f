// Keeps the page live: fetches it again and changes only what differs, so that scrolling, focus,
// selected text and a half-typed filter all survive.
"use strict";

const pause = 1000 * Number(document.body.dataset.poll);
const lost = document.getElementById("lost");

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const before = [...old.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, n) => (before[n] ? morph(before[n], node) : old.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

// At a phone's width, the style sheet shows each row of a wide table as a card, with a heading on each cell.
function labelCells(page) {
  for (const table of page.querySelectorAll("table:has(thead th:nth-child(3))")) {
    table.classList.add("cards");
    const headings = table.tHead.rows[0].cells;
    for (const cell of table.querySelectorAll("tbody td")) cell.dataset.label = headings[cell.cellIndex]?.textContent ?? "";
  }
}

function show(page) {
  const log = document.querySelector("[data-follow]");
  // A log holds still while it is being read further up, or copied from.
  if (log && (log.scrollHeight - log.scrollTop - log.clientHeight > 8 || !getSelection().isCollapsed)) return;
  document.title = page.title;
  labelCells(page);
  for (const part of ["main", "#read-at"]) morph(document.querySelector(part), page.querySelector(part));
  follow();
}

function follow() {
  const log = document.querySelector("[data-follow]");
  if (log) log.scrollTop = log.scrollHeight;
}

async function refresh() {
  let trouble = "";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(60000) });
    const text = await response.text();
    if (response.status === 401) trouble = text;
    else show(new DOMParser().parseFromString(text, "text/html"));
  } catch {
    trouble = "The dashboard does not answer. Check that it and the tunnel still run.";
  }
  lost.textContent = trouble && `This page is out of date. ${trouble}`;
  lost.hidden = !trouble;
}

async function stayLive() {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, pause));
    // A tab that nobody sees costs nothing.
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    await refresh();
  }
}

labelCells(document);
follow();
stayLive();

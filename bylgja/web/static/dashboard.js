// Refreshes a page without losing the focus, keeps a form across a sign-in, and ticks all boxes.
// Every page works without this script.
"use strict";

const FOCUSABLE = "a[href], button, input:not([type=hidden]), select, textarea, summary";
const SUBMITTED = "bylgja-submitted";
const LOST_DRAFT = "bylgja-lost-draft";

const content = () => document.getElementById("content");
const address = () => location.pathname + location.search;
const all = (selector) => [...content().querySelectorAll(selector)];

function notify(id, text) {
  const notice = Object.assign(document.createElement("p"), { id, textContent: text });
  notice.className = "notice warning";
  notice.setAttribute("role", "status");
  if (!document.getElementById(id)) content().before(notice);
}

// The focus

function identity(element) {
  const action = element.form?.getAttribute("action");
  return [element.tagName, element.getAttribute("href"), action, element.name].join(" ");
}

// Rows come, go and change places, so a control is known by what it does before where it is.
function describeFocus() {
  const focused = document.activeElement;
  const position = all(FOCUSABLE).indexOf(focused);
  if (position < 0) return null;
  const twins = all(FOCUSABLE).filter((each) => identity(each) === identity(focused));
  return { identity: identity(focused), twin: twins.indexOf(focused), position };
}

function restoreFocus(focus) {
  if (!focus) return;
  const controls = all(FOCUSABLE);
  const twins = controls.filter((each) => identity(each) === focus.identity);
  const nearest = controls[Math.min(focus.position, controls.length - 1)];
  (twins[focus.twin] ?? twins[0] ?? nearest)?.focus({ preventScroll: true });
}

// Pages that refresh themselves

function show(page) {
  const focus = describeFocus();
  const open = all("details").map((each) => each.open);
  const scrolled = all(".log").map((each) => each.scrollTop);
  content().before(...page.querySelectorAll("main > .notice"));
  content().replaceWith(page.getElementById("content"));
  all("details").forEach((each, index) => (each.open = open[index] ?? each.open));
  all(".log").forEach((each, index) => (each.scrollTop = scrolled[index] ?? 0));
  document.title = page.title;
  restoreFocus(focus);
  refillDraft();
}

async function refresh() {
  try {
    const reply = await fetch(address(), { redirect: "manual", signal: AbortSignal.timeout(60000) });
    if (reply.status >= 500) throw new Error(reply.statusText);
    if (!reply.ok) return location.reload();
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // Replacing the page would take away text that the reader is about to copy.
    if (getSelection().isCollapsed) show(page);
    document.getElementById("stale")?.remove();
  } catch {
    notify("stale", "This page could not be refreshed, so it may be out of date. Trying again.");
  }
  scheduleRefresh();
}

function scheduleRefresh() {
  const seconds = Number(content().dataset.reloadSeconds);
  if (seconds) setTimeout(refresh, seconds * 1000);
}

// Forms that outlast a session

const isBox = (field) => field.type === "checkbox" || field.type === "radio";

function keptFields(form) {
  const isKept = (field) => field.type !== "hidden" || "kept" in field.dataset;
  const fields = form.querySelectorAll("input[name]:not([type=password]), select, textarea");
  return [...fields].filter(isKept);
}

function remember({ target: form }) {
  if (form.method !== "post" || !content().contains(form) || "signIn" in form.dataset) return;
  const typed = keptFields(form).filter((field) => !isBox(field) || field.checked);
  const submitted = {
    address: address(),
    action: form.getAttribute("action"),
    isDraft: "draft" in form.dataset,
    values: typed.map((field) => [field.name, field.value]),
    focus: describeFocus(),
  };
  sessionStorage.setItem(SUBMITTED, JSON.stringify(submitted));
}

function fillIn(fields, values) {
  for (const field of fields) {
    const own = values.filter(([name]) => name === field.name).map(([, value]) => value);
    if (isBox(field)) field.checked = own.includes(field.value);
    else if (own.length) field.value = own[fields.filter((each) => each.name === field.name).indexOf(field)] ?? "";
  }
}

// The form is filled in again but not sent, because the page may have changed in the meantime.
function refill({ action, values }) {
  const form = all("form[method=post]").find((each) => each.getAttribute("action") === action);
  const fields = form ? keptFields(form) : [];
  fillIn(fields, values);
  form?.closest("details")?.setAttribute("open", "");
  const advice = fields.length ? "What you typed is filled in below. Send it again." : "Try again.";
  notify("unsent", `Your session had ended, so nothing was done. ${advice}`);
}

function resume() {
  const submitted = JSON.parse(sessionStorage.getItem(SUBMITTED));
  if (!submitted) return;
  const save = (changes) => sessionStorage.setItem(SUBMITTED, JSON.stringify({ ...submitted, ...changes }));
  if (document.querySelector("[data-sign-in]")) {
    save({ isUnsent: true, hasReturned: false });
    return notify("unsent", "Your session has ended. Sign in to go back to what you typed.");
  }
  const isExpired = "formExpired" in content().dataset;
  if (isExpired || (submitted.isUnsent && !submitted.hasReturned && submitted.address !== address())) {
    save({ isUnsent: true, hasReturned: true });
    return location.replace(submitted.address);
  }
  sessionStorage.removeItem(SUBMITTED);
  const url = document.querySelector("[data-lost-draft]")?.dataset.lostDraft;
  if (url) {
    if (submitted.isDraft) sessionStorage.setItem(LOST_DRAFT, JSON.stringify({ url, values: submitted.values }));
    return;
  }
  if (submitted.address !== address()) return;
  if (submitted.isUnsent) refill(submitted);
  restoreFocus(submitted.focus);
}

// What was typed into a draft that the server forgot goes into the next draft of the same URL.
function refillDraft() {
  const lost = JSON.parse(sessionStorage.getItem(LOST_DRAFT));
  const form = document.querySelector("form[data-draft]");
  if (!lost || !form) return;
  sessionStorage.removeItem(LOST_DRAFT);
  if (form.dataset.draft !== lost.url) return;
  fillIn(keptFields(form), lost.values);
  notify("redrafted", "Your earlier choices are filled in below. Check the values, and save again.");
}

// Select all

function syncSelection(event) {
  const master = document.querySelector("[data-select-all]");
  if (!master) return;
  const boxes = all(`input[name=${master.dataset.selectAll}]`);
  if (event?.target === master) boxes.forEach((box) => (box.checked = master.checked));
  const ticked = boxes.filter((box) => box.checked).length;
  master.checked = ticked === boxes.length;
  master.indeterminate = ticked > 0 && !master.checked;
  master.closest("label").hidden = false;
}

document.addEventListener("submit", remember);
document.addEventListener("change", syncSelection);
scheduleRefresh();
resume();
refillDraft();
syncSelection();

// @ts-check
// Every view works without this. It follows the cluster, remembers pasted text, copies, takes files, searches a saved report, and moves in the grid.
"use strict";

const LEAST_PAUSE_MS = 2000;
/** An older answer is not called live. */
const LIVE_SECONDS = 10;
/** No view may take longer, so the connection has hung. */
const PATIENCE_MS = 310_000;
/** Browsers refuse a history that is written at every key. */
const DRAFT_PAUSE_MS = 300;

/** The page's server knows this line, and gives what follows it the file's name. */
const FILE_LINE = "--- # File: ";

/** When the question that gave the present answer was last put. */
let askedAt = performance.timeOrigin;
/** When the badge was last sent, which says how old the cluster's state was then. */
let badgedAt = askedAt;
let draftTimer = 0;

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(selector) {
  return [...document.querySelectorAll(selector)].filter((own) => own instanceof HTMLElement);
}

function showControls() {
  for (const own of all(".copy, .picker, .filter")) own.hidden = false;
}

/**
 * A saved report holds its whole answer, so its search only hides what does not match.
 * @param {string} search
 */
function filter(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const items = all(".item, .moment:not(:has(.item))");
  for (const item of items) {
    const headings = [item.closest(".card")?.querySelector("h2"), item.closest(".moment")?.querySelector("h3")];
    // The cells of a row have no space between them.
    const text = [...headings, ...item.children].map((own) => own?.textContent ?? "").join(" ").toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
  for (const item of items.filter((own) => !own.hidden)) item.parentElement?.closest(".item")?.removeAttribute("hidden");
  for (const group of all(".moment:has(.item), .scroll, .card")) group.hidden = !group.querySelector(".item:not([hidden]), .moment:not([hidden], :has(.item))");
  const found = items.filter((item) => !item.hidden).length;
  all("#matches")[0].textContent = words.length > 0 ? `The search finds ${found} of the ${items.length} entries of this report.` : "";
}

/** @param {HTMLElement} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected";
  }
}

/**
 * @param {Element} control
 * @param {FileList} files
 */
async function take(control, files) {
  const box = control.closest("form")?.querySelector("textarea");
  if (!box || files.length === 0) return;
  const texts = await Promise.all([...files].map(read));
  // What was typed and never sent is in no history, so it stays. Anything else is found again by Back.
  const typed = box.value === box.defaultValue.replaceAll("\r\n", "\n") ? "" : box.value.replace(/\n?$/, "\n");
  if (box.name === "manifest") {
    box.value = typed + texts.map((text, index) => `${FILE_LINE}${files[index].name}\n${text.replace(/\n?$/, "\n")}`).join("");
  } else {
    box.value = typed + texts.join("\n");
    nameRunbook(typed || files.length > 1 ? "" : files[0].name);
  }
  box.form?.requestSubmit();
}

/** @param {string} name */
function nameRunbook(name) {
  all("input[name=file]")[0]?.setAttribute("value", name);
}

/**
 * As kubectl reads a file: as UTF-16 if it has that byte order mark, and else as UTF-8.
 * @param {File} file
 * @returns {Promise<string>}
 */
function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

/** @param {KeyboardEvent} event */
function move(event) {
  const from = event.target instanceof Element ? event.target : null;
  if (event.key === "/" && !from?.matches("input, textarea, select")) {
    event.preventDefault();
    all("input[type=search]")[0]?.focus();
  }
  /** @type {Record<string, [number, number] | undefined>} */
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  const [cell, step] = [from?.closest(".grid td, .grid th"), steps[event.key]];
  if (!(cell instanceof HTMLTableCellElement && cell.parentElement instanceof HTMLTableRowElement) || !step) return;
  const row = cell.closest("table")?.rows[cell.parentElement.rowIndex + step[0]];
  row?.cells[cell.cellIndex + step[1]]?.querySelector("a")?.focus();
  event.preventDefault();
}

/**
 * Puts a newer answer in place of the old one, and keeps the focus and the scroll positions.
 * @param {HTMLElement} live
 * @param {HTMLElement} fresh
 */
function replace(live, fresh) {
  const focused = document.activeElement && live.contains(document.activeElement) ? document.activeElement : null;
  const [stops, scrolled] = [all("#live :is(a, button, [tabindex])"), all("#live .scroll").map((own) => own.scrollLeft)];
  live.replaceChildren(...fresh.childNodes);
  showControls();
  all("#live .scroll").forEach((own, index) => (own.scrollLeft = scrolled[index] ?? 0));
  const now = all("#live :is(a, button, [tabindex])");
  const same = now.find((own) => own.hasAttribute("href") && own.getAttribute("href") === focused?.getAttribute("href"));
  (same ?? now[stops.findIndex((own) => own === focused)])?.focus({ preventScroll: true });
}

function isSelecting() {
  return getSelection()?.isCollapsed === false;
}

/** @param {number} seconds */
function inWords(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

function showAge() {
  const [freshness, badge] = all("#freshness[data-state], #freshness[data-state] .badge");
  if (!badge) return;
  const { dataset } = freshness;
  const since = (/** @type {number} */ time) => Math.max(0, Math.floor((Date.now() - time) / 1000));
  if (dataset.state !== "Live") {
    // Files show only when their newest heartbeat or pod was, and were saved no earlier.
    const bound = dataset.state === "Snapshot" ? "up to " : "";
    badge.textContent = `${dataset.state}, ${bound}${inWords(Number(dataset.age) + since(badgedAt))} old`;
    return;
  }
  const isLive = since(askedAt) < LIVE_SECONDS && all("#offline")[0].hidden && !isSelecting();
  badge.className = `badge ${isLive ? "good" : "warning"}`;
  badge.textContent = `${isLive ? "Live" : isSelecting() ? "Paused" : "Waiting"}, ${inWords(since(askedAt))} old`;
}

/**
 * Fails unless Berth answers with a view. It gives nothing for one that has not changed.
 * @param {string} address
 * @param {RequestInit} request
 * @returns {Promise<HTMLElement[]>} The view's answer and its badge.
 */
async function ask(address, request) {
  const response = await fetch(address, { ...request, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 304) return [];
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [fresh, freshness] = [page.getElementById("live"), page.getElementById("freshness")];
  if (!fresh || !freshness || response.status === 502) throw new Error("the answer is not Berth's");
  return [fresh, freshness];
}

/**
 * The browser's own error page would take the text away, so this one stays until Berth answers.
 * @param {string} address
 */
async function reloadOnceAnswered(address) {
  try {
    await ask(address, {});
    location.reload();
  } catch {
    if (all("#offline")[0].hidden) scrollTo(0, 0);
    all("#offline")[0].hidden = false;
    setTimeout(reloadOnceAnswered, LEAST_PAUSE_MS, address);
  }
}

/** Keeps what is typed and not yet sent in the browser's history, for Reload. */
function keepDrafts() {
  const drafts = [...document.querySelectorAll("textarea")].map((box) => [box.name, box.value]);
  history.replaceState({ fields: history.state?.fields, drafts }, "");
}

function restoreDrafts() {
  const drafts = new Map(history.state?.drafts);
  for (const box of document.querySelectorAll("textarea")) {
    if (!drafts.has(box.name)) continue;
    box.value = drafts.get(box.name);
    if (box.value) box.closest("details")?.setAttribute("open", "");
  }
}

/**
 * Keeps a pasted text in the browser's history and opens its view, so that Back and Reload find it again.
 * @param {SubmitEvent} event
 */
function remember(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  const fields = [...new FormData(form, event.submitter)].map(([name, value]) => [name, String(value)]);
  const address = new URL(`${form.getAttribute("action")}#answer`, location.href).href;
  // Back leads to the earlier answer, and so to the text that it was for.
  clearTimeout(draftTimer);
  history.replaceState({ fields: history.state?.fields }, "");
  // If the text is too long for that, this throws, and the form is sent as it would be without a script.
  history.pushState({ fields }, "", address);
  event.preventDefault();
  reloadOnceAnswered(address);
}

/**
 * Puts a remembered question back in its form.
 * @returns {URLSearchParams | null}
 */
function recall() {
  const [form] = all("form[method=post]");
  if (!(form instanceof HTMLFormElement) || !history.state?.fields) return null;
  const fields = new URLSearchParams(history.state.fields);
  for (const control of form.elements) {
    if (!(control instanceof HTMLInputElement || control instanceof HTMLTextAreaElement) || !control.name) continue;
    // The button that was pressed comes after the field of its name. It adds to a text, and else replaces the value.
    const values = fields.getAll(control.name).filter((value) => value || control instanceof HTMLInputElement);
    if (control instanceof HTMLInputElement && control.type === "checkbox") control.defaultChecked = values.length > 0;
    else control.defaultValue = control instanceof HTMLTextAreaElement ? values.join("\n") : (values.at(-1) ?? "");
    if (control.value) control.closest("details")?.setAttribute("open", "");
  }
  return fields;
}

/** @param {HTMLElement} live */
async function follow(live) {
  const [body, isRefusal] = [recall(), live.dataset.version === "none"];
  let [shown, isAnswered, tookBefore] = [live.innerHTML, !body, 0];
  let pause = body ? 0 : LEAST_PAUSE_MS;
  if (body) live.textContent = "Working on it…";
  while (!isAnswered || live.dataset.version) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (isAnswered && (document.hidden || isSelecting())) continue;
    const started = Date.now();
    const headers = { "If-None-Match": `"${isAnswered ? live.dataset.version : "none"}"` };
    try {
      const [fresh, freshness] = await ask(location.href, { method: body ? "POST" : "GET", body, headers });
      if (fresh) {
        // The view has a title and a form that its refusal lacked.
        if (isRefusal && fresh.dataset.version !== "none") return location.reload();
        live.dataset.version = fresh.dataset.version ?? "";
        all("#freshness")[0].replaceWith(freshness);
        badgedAt = started;
        if (fresh.innerHTML !== shown || !isAnswered) {
          shown = fresh.innerHTML;
          replace(live, fresh);
        }
        // The form that was sent may fill the window.
        if (!isAnswered && live.getBoundingClientRect().top > innerHeight * 0.7) live.scrollIntoView();
      }
      [askedAt, isAnswered, all("#offline")[0].hidden] = [started, true, true];
    } catch {
      all("#offline")[0].hidden = false;
    }
    showAge();
    // A view that is dear to make is asked for less often. One slow answer may be a stall.
    const took = all("#offline")[0].hidden ? Date.now() - started : 0;
    [pause, tookBefore] = [Math.max(LEAST_PAUSE_MS, 10 * Math.min(took, tookBefore)), took];
  }
}

document.addEventListener("submit", remember);
const loadedFields = JSON.stringify(history.state?.fields);
addEventListener("popstate", () => location.hash !== "#main" && JSON.stringify(history.state?.fields) !== loadedFields && location.reload());
// After Back, a form shows the question that was answered, and not the one that was typed next.
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => form.method === "get" && form.reset()));
document.addEventListener("keydown", move);
document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.matches(".filter input")) filter(target.value);
  if (!(target instanceof HTMLTextAreaElement)) return;
  nameRunbook("");
  clearTimeout(draftTimer);
  draftTimer = setTimeout(keepDrafts, DRAFT_PAUSE_MS);
});
document.addEventListener("click", ({ target }) => target instanceof HTMLElement && target.matches(".copy") && copy(target));
document.addEventListener("change", ({ target }) => target instanceof HTMLInputElement && target.files && take(target, target.files));
document.addEventListener("dragover", (event) => event.target instanceof HTMLTextAreaElement && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!(event.target instanceof HTMLTextAreaElement) || !event.dataTransfer?.files.length) return;
  event.preventDefault();
  take(event.target, event.dataTransfer.files);
});
for (const live of all("#live")) follow(live);
restoreDrafts();
setInterval(showAge, 1000);
showAge();
showControls();

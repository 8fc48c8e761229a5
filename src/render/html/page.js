// @ts-check
// Every view works without this. It follows the cluster, copies, takes files, filters rows, and moves in the grid.
"use strict";

const LEAST_PAUSE_MS = 2000;

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(selector) {
  return [...document.querySelectorAll(selector)].filter((own) => own instanceof HTMLElement);
}

/** Shows the controls that need a script, and hides the rows that the filter leaves out. */
function refresh() {
  for (const own of all(".copy, .picker, .filter")) own.hidden = false;
  const input = document.querySelector(".filter input");
  const words = input instanceof HTMLInputElement ? input.value.toLowerCase().split(/\s+/) : [];
  for (const item of all(".item")) {
    const text = (item.textContent ?? "").toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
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
  box.value = texts.join(box.name === "manifest" ? "\n---\n" : "\n");
  box.form?.requestSubmit();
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
  refresh();
  all("#live .scroll").forEach((own, index) => (own.scrollLeft = scrolled[index] ?? 0));
  const now = all("#live :is(a, button, [tabindex])");
  const same = now.find((own) => own.hasAttribute("href") && own.getAttribute("href") === focused?.getAttribute("href"));
  (same ?? now[stops.findIndex((own) => own === focused)])?.focus({ preventScroll: true });
}

/** @param {HTMLElement} live */
async function follow(live) {
  // The question as it was asked, whatever is typed later.
  const form = all("form[method=post]").find((own) => own.querySelector("textarea")?.defaultValue);
  const fields = form instanceof HTMLFormElement ? [...new FormData(form)].map(([name, value]) => [name, String(value)]) : null;
  const body = fields && new URLSearchParams(fields);
  let [shown, pause] = [live.innerHTML, LEAST_PAUSE_MS];
  if (!body && all("textarea[placeholder^='What you sent']").length > 0) return;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden || !getSelection()?.isCollapsed) continue;
    const [started, headers] = [performance.now(), { "If-None-Match": `"${live.dataset.version}"` }];
    try {
      const response = await fetch(location.href, { method: body ? "POST" : "GET", body, headers });
      if (response.status !== 304) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        const [fresh, freshness] = [page.getElementById("live"), page.getElementById("freshness")];
        if (!fresh || !freshness || response.status === 502) throw new Error("the answer is not Berth's");
        live.dataset.version = fresh.dataset.version;
        all("#freshness")[0].replaceWith(freshness);
        if (fresh.innerHTML !== shown) {
          shown = fresh.innerHTML;
          replace(live, fresh);
        }
      }
      [all("#offline")[0].hidden, all("#freshness")[0].hidden] = [true, false];
    } catch {
      [all("#offline")[0].hidden, all("#freshness")[0].hidden] = [false, true];
    }
    // A view that is dear to make is asked for less often.
    pause = Math.max(LEAST_PAUSE_MS, 10 * (performance.now() - started));
    pause = all("#offline")[0].hidden ? pause : LEAST_PAUSE_MS;
  }
}

document.addEventListener("keydown", move);
document.addEventListener("input", refresh);
document.addEventListener("click", ({ target }) => target instanceof HTMLElement && target.matches(".copy") && copy(target));
document.addEventListener("change", ({ target }) => target instanceof HTMLInputElement && target.files && take(target, target.files));
document.addEventListener("dragover", (event) => event.target instanceof HTMLTextAreaElement && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!(event.target instanceof HTMLTextAreaElement) || !event.dataTransfer?.files.length) return;
  event.preventDefault();
  take(event.target, event.dataTransfer.files);
});
for (const live of all("#live[data-version]")) follow(live);
refresh();

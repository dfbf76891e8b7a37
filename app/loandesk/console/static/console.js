// The server renders all HTML. This script loads fragments into slots, as data-* attributes specify.

const getElement = (id) => document.getElementById(id);
// The latest request of each slot, so that a slow response cannot overwrite a later one.
const latestRequests = new WeakMap();
const RETRY_DELAY_MILLISECONDS = 2000;

// Sets the query parameter `name` of the current history entry, or removes it if `value` is empty.
function replaceQueryParameter(name, value) {
  const url = new URL(location);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  if (url.href !== location.href) history.replaceState(null, "", url);
}

async function loadFragment(slot, url, body, onProgress) {
  const request = sendWithCurrentToken(url, body, onProgress);
  latestRequests.set(slot, request);
  const response = await request;
  // A form's redirect means that it took effect, which must be shown even if a field has changed since.
  const hasTakenEffect = body && response.getResponseHeader("X-Location")?.includes("flash=");
  if (latestRequests.get(slot) !== request && !hasTakenEffect) return;
  const isPoll = !body && slot.querySelector("[data-load]");
  const retryAlert = createRetryAlert(response);
  if (isPoll && (retryAlert || response.status === 503)) {
    slot.querySelector(":scope > .alert")?.remove();
    slot.append(retryAlert ?? "");
    return scheduleLoads(slot, RETRY_DELAY_MILLISECONDS);
  }
  if (retryAlert) return slot.replaceChildren(retryAlert);
  if (isPoll) slot.querySelector(":scope > .alert")?.remove();
  const redirectUrl = response.getResponseHeader("X-Location");
  if (redirectUrl) {
    // The form has taken effect. After an erasure, any draft may hold the applicant's data.
    if (redirectUrl.includes("flash=erased")) deleteAllDrafts();
    else deletePageDrafts();
    // Otherwise Back would load the finished job, and be redirected again.
    replaceQueryParameter("job", null);
    location.assign(redirectUrl);
    // Never resolves, so that the submit button stays busy until the next page has loaded.
    return new Promise(() => {});
  }
  const fragment = document.createElement("template");
  fragment.innerHTML = response.responseText;
  // Only the progress element is replaced, so that the Cancel button keeps the keyboard focus.
  const oldProgress = slot.querySelector("#progress");
  const newProgress = fragment.content.querySelector("#progress");
  if (oldProgress && newProgress) oldProgress.replaceWith(newProgress);
  else slot.replaceChildren(fragment.content);
  if (slot.id === "job") replaceQueryParameter("job", slot.querySelector("[data-job]")?.dataset.job);
  labelCells(slot);
  scheduleLoads(slot);
}

// A narrow viewport stacks the cells of each row, so each cell needs its column's heading.
function labelCells(root) {
  for (const cell of root.querySelectorAll(".responsive td")) {
    cell.dataset.heading = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
  }
}

function scheduleLoads(root, minDelay = 0) {
  for (const placeholder of root.querySelectorAll("[data-load]")) {
    if (placeholder.closest("[hidden]")) continue;
    const { load: url, delay = 0 } = placeholder.dataset;
    setTimeout(() => {
      if (placeholder.isConnected) loadFragment(placeholder.closest(".slot"), url);
    }, Math.max(delay, minDelay));
  }
}

async function submitForm(form, url, slot, button) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  // Read first, because a confirmation's fields are inside `slot`.
  const body = new FormData(form, button.type === "submit" ? button : null);
  const indicator = cloneTemplate("loading");
  const progressBar = indicator.querySelector("progress");
  slot.replaceChildren(indicator);
  await loadFragment(slot, url, body, ({ loaded, total }) => {
    if (loaded < total) progressBar.value = loaded / total;
    else progressBar.removeAttribute("value");
  });
  button.ariaBusy = null;
  // An empty form cannot be submitted again, which would replace a secret that is shown once.
  if ("reset" in form.dataset && slot.querySelector(".success")) {
    form.reset();
    deletePageDrafts();
  }
  labelFieldErrors(slot, form);
  slot.firstElementChild?.scrollIntoView({ block: "nearest" });
}

// Saves the response to `form` as a file, and shows its warnings or its error in `slot`.
async function downloadResponse(form, slot) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  slot.replaceChildren(cloneTemplate("loading"));
  const url = form.getAttribute("action");
  const request = await sendWithCurrentToken(url, new FormData(form), null, "blob");
  form.ariaBusy = null;
  const retryAlert = createRetryAlert(request);
  if (retryAlert) return slot.replaceChildren(retryAlert);
  const fileName = request.getResponseHeader("Content-Disposition")?.match(/filename="(.*)"/)?.[1];
  if (!fileName) {
    slot.innerHTML = await request.response.text();
    return;
  }
  const href = URL.createObjectURL(request.response);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const items = JSON.parse(request.getResponseHeader("Loandesk-Warnings") ?? "[]").map(({ text }) =>
    Object.assign(document.createElement("li"), { textContent: text }),
  );
  const { text, has_failures: hasFailures } = JSON.parse(request.getResponseHeader("X-Summary"));
  const summary = cloneTemplate("download-summary").firstElementChild;
  summary.textContent = text;
  summary.classList.add(hasFailures ? "error" : "success");
  slot.replaceChildren(summary, ...(items.length ? [cloneTemplate("download-warnings")] : []));
  slot.querySelector("ul")?.append(...items);
}

// Sends one request at a time, and another if the fields of `group` changed in the meantime.
async function refreshTarget(group) {
  const buildQuery = () => {
    const fields = [...group.querySelectorAll("[name]")];
    return new URLSearchParams(fields.map(({ name, value }) => [name, value])).toString();
  };
  if (group.ariaBusy) return;
  group.ariaBusy = "true";
  let loadedQuery;
  while (loadedQuery !== buildQuery() && !group.querySelector(":invalid")) {
    loadedQuery = buildQuery();
    await loadFragment(getElement(group.dataset.target), `${group.dataset.watch}?${loadedQuery}`);
  }
  group.ariaBusy = null;
}

// Discards the content of `slot`, and the response to any request that is in progress for it.
function clearSlot(slot) {
  latestRequests.delete(slot);
  slot.replaceChildren();
}

// A result or a confirmation describes the fields as they were when `form` was submitted.
function discardStaleResult(form, source) {
  if (!form || !("clearOnInput" in form.dataset)) return;
  const slot = getElement(form.dataset.target ?? form.dataset.download);
  if (!slot.contains(source)) clearSlot(slot);
}

// Enables only the fieldset whose data-case equals the value of `select`.
function showSelectedCase(select) {
  for (const fieldset of select.form.querySelectorAll("[data-case]")) {
    const wasHidden = fieldset.hidden;
    fieldset.hidden = fieldset.disabled = fieldset.dataset.case !== select.value;
    if (wasHidden) scheduleLoads(fieldset);
  }
}

// Returns the page that `link` leads to, or an alert if that failed.
async function fetchTranslatedPage(link) {
  const url = new URL(link.href);
  // The current address, because it may have gained a job's id.
  url.searchParams.set("next", location.pathname + location.search);
  const response = await fetch(url).catch(() => null);
  if (!response?.headers.has("Content-Security-Policy")) return { alert: cloneTemplate("network-error") };
  const isSignInPage = (pageUrl) => new URL(pageUrl).pathname === SIGN_IN_PATH;
  if (isSignInPage(response.url) && !isSignInPage(location)) return { alert: cloneTemplate("session-expired") };
  return { page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

// Replaces the body without a navigation, because a selected file cannot be stored.
async function switchLanguage(link) {
  delete document.documentElement.dataset.ready;
  const { page, alert } = await fetchTranslatedPage(link);
  if (alert) {
    getElement("page-alert").replaceChildren(alert);
    document.documentElement.dataset.ready = "";
    return;
  }
  // A search by reference is in no address, so its form is carried over even if it is unedited.
  const forms = listPageForms().filter((form) => editedForms.has(form) || form.role === "search");
  const states = new Map(forms.map((form) => [getFormKey(form), { draft: readDraft(form), form }]));
  document.querySelectorAll(".slot").forEach((slot) => latestRequests.delete(slot));

  document.documentElement.lang = page.documentElement.lang;
  document.title = page.title;
  document.body.replaceWith(page.body);
  const restoredForms = listPageForms().filter((form) => states.has(getFormKey(form)));
  for (const form of restoredForms) restoreDraft(form, states.get(getFormKey(form)).draft);
  initializePage();
  for (const form of restoredForms) {
    const files = states.get(getFormKey(form)).form.querySelector("[type=file]")?.files;
    if (files?.length) selectFiles(form.querySelector("[type=file]"), files);
  }
  document.querySelector("[data-language]").focus();
}

function selectFiles(fileInput, files) {
  fileInput.files = files;
  for (const type of ["input", "change"]) fileInput.dispatchEvent(new Event(type, { bubbles: true }));
}

function initializePage() {
  // The browser would restore numbers in another language's format, and filters of other results.
  for (const element of document.querySelectorAll("body:not(.signed-out) :is(form, input, select, textarea)")) {
    element.setAttribute("autocomplete", "off");
  }
  document.querySelectorAll("[data-switch]").forEach(showSelectedCase);
  for (const group of document.querySelectorAll("[data-watch]")) {
    const fields = [...group.querySelectorAll("[data-number]")];
    fields.filter((field) => field.dataset.mirror).forEach(mirrorValue);
    if (fields.some((field) => field.value !== field.defaultValue)) refreshTarget(group);
  }
  labelCells(document);
  scheduleLoads(document);
  // layout.css hides forms and buttons until this is set.
  document.documentElement.dataset.ready = "";
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (form.dataset.download) {
    event.preventDefault();
    return downloadResponse(form, getElement(form.dataset.download));
  }
  if (!form.dataset.target) return;
  event.preventDefault();
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
  submitForm(form, url, getElement(form.dataset.target), button ?? form);
});

document.addEventListener("click", (event) => {
  const languageLink = event.target.closest("[data-language=in-place]");
  if (languageLink) {
    event.preventDefault();
    return switchLanguage(languageLink);
  }
  const button = event.target.closest("button");
  const form = button?.form;
  const dataset = button?.dataset ?? {};
  if ("print" in dataset) print();
  if ("back" in dataset) history.back();
  if ("dismiss" in dataset) clearSlot(button.closest(".slot"));
  if ("remove" in dataset || dataset.add) discardStaleResult(form, button);
  if ("remove" in dataset) button.closest("[data-row]").remove();
  if (dataset.add) {
    const container = getElement(dataset.target);
    container.append(cloneTemplate(dataset.add));
    container.lastElementChild.querySelector("label > *").focus();
  }
  if (form && ("remove" in dataset || dataset.add)) saveDraft(form);
});

document.addEventListener("input", ({ target: field }) => {
  if (field.dataset.mirror) mirrorValue(field);
  if (field.type === "date" && field.form?.querySelector("[data-reversed-message]")) validateDateRange(field.form);
  const form = field.closest(FORM_SELECTOR);
  if (form) saveDraft(form);
  discardStaleResult(field.form, field);
  const group = field.closest("[data-watch]");
  if (group) refreshTarget(group);
});

document.addEventListener("change", ({ target: field }) => {
  if ("switch" in field.dataset) showSelectedCase(field);
});

// The file input stays visible to show its file name, and the whole zone accepts a dropped file.
document.addEventListener("dragover", (event) => {
  if (event.target.closest?.(".drop-zone")) event.preventDefault();
});

document.addEventListener("drop", (event) => {
  const zone = event.target.closest?.(".drop-zone");
  if (!zone) return;
  event.preventDefault();
  selectFiles(zone.querySelector("input"), event.dataTransfer.files);
});

// A page from the back/forward cache may be stale. Its reload still counts as a history traversal.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  history.replaceState({ isHistoryTraversal: true }, "");
  location.reload();
});

// Fires after every module script of the page has run.
document.addEventListener("DOMContentLoaded", () => {
  const [navigationEntry] = performance.getEntriesByType("navigation");
  const isHistoryTraversal = navigationEntry?.type === "back_forward" || history.state?.isHistoryTraversal;
  // Also turns the entry of a posted search into a GET, which Back can load without a prompt.
  history.replaceState(null, "", location.href);
  replaceQueryParameter("flash", null);
  if (document.body.matches(".signed-out")) deleteAllDrafts();
  restoreStoredDrafts(isHistoryTraversal);
  initializePage();
});

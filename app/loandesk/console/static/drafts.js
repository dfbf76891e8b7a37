// Drafts: what the user has entered into forms, kept across Back and a change of language.

const DRAFT_KEY_PREFIX = "loandesk-draft:";
// These parameters do not identify a page.
const TRANSIENT_PARAMETERS = ["flash", "job"];
// These describe the page that a form is on now, and never come from a draft.
const PAGE_FIELD_NAMES = ["csrf_token", "form_language"];
const editedForms = new WeakSet();
// A group with data-watch and no form around it is treated as a form.
const FORM_SELECTOR = "form, [data-watch]:not(form *)";

// A form inside a slot belongs to a response, and is gone from the next page.
const listPageForms = () => [...document.querySelectorAll(`main :is(${FORM_SELECTOR}):not(.slot *)`)];
const listHiddenFields = (form) =>
  [...form.querySelectorAll("[type=hidden]:not(.slot *)")].filter(({ name }) => !PAGE_FIELD_NAMES.includes(name));
const listRows = (form, containerId) => [...form.querySelectorAll(`#${containerId} > [data-row]`)];
// Identifies the template that `row` is an instance of.
const getRowSignature = (row) => [...new Set([...listFields(row)].map(({ name }) => name))].join();

function getFormKey(form) {
  const action = form.getAttribute("action");
  const siblings = listPageForms().filter((other) => other.getAttribute("action") === action);
  return JSON.stringify([action, siblings.indexOf(form)]);
}

function readDraft(form) {
  const containerIds = [...form.querySelectorAll("[data-add]")].map(({ dataset }) => dataset.target);
  return {
    language: getPageLanguage(),
    rows: Object.fromEntries(containerIds.map((id) => [id, listRows(form, id).map(getRowSignature)])),
    values: readValues(form),
    // Includes the revision that an edit is based on, so that a concurrent change is still detected.
    hiddenValues: readFieldValues(listHiddenFields(form)),
  };
}

function restoreRows(form, containerId, signatures) {
  const buttons = [...form.querySelectorAll(`[data-add][data-target="${containerId}"]`)];
  const templates = buttons.map(({ dataset }) => document.getElementById(dataset.add).content);
  const rows = signatures.map((signature) => templates.find((row) => getRowSignature(row) === signature));
  if (!rows.every(Boolean)) return;
  listRows(form, containerId).forEach((row) => row.remove());
  document.getElementById(containerId).append(...rows.map((row) => row.cloneNode(true)));
}

function restoreDraft(form, draft) {
  for (const [containerId, signatures] of Object.entries(draft.rows)) restoreRows(form, containerId, signatures);
  restoreValues(form, draft.values, draft.language);
  restoreFieldValues(listHiddenFields(form), draft.hiddenValues);
  editedForms.add(form);
}

function getStorageKey() {
  const parameters = [...new URLSearchParams(location.search)];
  const query = parameters.filter(([name, value]) => value && !TRANSIENT_PARAMETERS.includes(name));
  return `${DRAFT_KEY_PREFIX}${location.pathname}?${new URLSearchParams(query)}`;
}

const loadStoredDrafts = () => JSON.parse(sessionStorage.getItem(getStorageKey())) ?? {};
// A restored filter would not describe the results beside it, and a key must not be stored.
const isStorable = (form) => form.matches(":is([method=post], [data-watch]):not([role=search], .signed-out *, .slot *)");

// Stores the draft of `form` until it takes effect, the user signs out or the tab closes.
function saveDraft(form) {
  editedForms.add(form);
  if (!isStorable(form)) return;
  const drafts = { ...loadStoredDrafts(), [getFormKey(form)]: readDraft(form) };
  sessionStorage.setItem(getStorageKey(), JSON.stringify(drafts));
}

// Restores this page's drafts after Back or Forward. A form with data-draft is restored on any visit.
function restoreStoredDrafts(isHistoryTraversal) {
  const drafts = loadStoredDrafts();
  deletePageDrafts();
  for (const form of listPageForms()) {
    const draft = drafts[getFormKey(form)];
    if (!draft || !(isHistoryTraversal || "draft" in form.dataset)) continue;
    restoreDraft(form, draft);
    saveDraft(form);
  }
}

const deletePageDrafts = () => sessionStorage.removeItem(getStorageKey());

function deleteAllDrafts() {
  const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(DRAFT_KEY_PREFIX));
  keys.forEach((key) => sessionStorage.removeItem(key));
}

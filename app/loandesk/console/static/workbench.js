// The modelling workbench: reads the book, and keeps the preview in step with the settings.

// Each preview uploads the file again, so a larger one is previewed only on request.
const MAX_AUTOMATIC_PREVIEW_BYTES = 20 * 2 ** 20;

// The state of the current reading of the book. A response for an earlier one is discarded.
let reading = null;

const getBookFile = () => getTrainingForm().querySelector("[type=file]").files[0];
const setPreviewState = (state) => (getWorkbench().dataset.previewState = state);

// Returns the response as `content`, which is an alert unless `isSuccess`.
async function postForFragment(url, body) {
  const response = await sendWithCurrentToken(url, body);
  const retryAlert = createRetryAlert(response);
  if (retryAlert) return { content: retryAlert, isSuccess: false };
  const template = document.createElement("template");
  template.innerHTML = response.responseText;
  return { content: template.content, isSuccess: response.status < 300 };
}

async function readBook() {
  const [form, workbench] = [getTrainingForm(), getWorkbench()];
  const ownReading = (reading = { workbench, baselines: {} });
  workbench.replaceChildren(cloneTemplate("loading"));
  const body = new FormData(form);
  for (const [name, { value }] of loadSettings()) body.set(name, value);
  const { content, isSuccess } = await postForFragment("/console/train/inspect", body);
  if (reading !== ownReading || !workbench.isConnected) return;
  workbench.replaceChildren(content);
  const fileOptions = document.getElementById("file-options");
  // A stored book has already been parsed.
  fileOptions.hidden = isSuccess && !getBookFile();
  fileOptions.open ||= !isSuccess;
  if (!isSuccess) return;
  initializeColumns();
  await updatePreview({ isRequested: true });
}

// Sends one request at a time, and another if the settings changed in the meantime.
async function updatePreview({ isRequested = false, isValidated = false } = {}) {
  const ownReading = reading;
  const isCurrent = () => reading === ownReading && ownReading.workbench.isConnected;
  if (!document.getElementById("columns")) return;
  ownReading.needsValidation ||= isValidated;
  if (ownReading.isBusy) return setPreviewState(isValidated ? "validating" : "loading");
  const hasChanged = () => serializeSettings(new FormData(getTrainingForm())) !== ownReading.previewedSettings;
  const canPreview = () =>
    isRequested || ((getBookFile()?.size ?? 0) <= MAX_AUTOMATIC_PREVIEW_BYTES && !document.querySelector(".derived-input :invalid"));
  if (isRequested) ownReading.previewedSettings = null;
  ownReading.isBusy = true;
  while (isCurrent() && (ownReading.needsValidation || (hasChanged() && canPreview()))) {
    await loadPreview(ownReading, isCurrent);
  }
  ownReading.isBusy = false;
  if (isCurrent()) setPreviewState(hasChanged() ? "stale" : ownReading.state);
}

async function loadPreview(ownReading, isCurrent) {
  const body = new FormData(getTrainingForm());
  const settings = serializeSettings(body);
  setPreviewState(ownReading.needsValidation ? "validating" : "loading");
  if (ownReading.needsValidation) body.set("is_validated", "true");
  ownReading.needsValidation = false;
  for (const [name, value] of Object.entries(ownReading.baselines)) body.set(name, value);
  const { content, isSuccess } = await postForFragment("/console/train/preview", body);
  if (!isCurrent() || settings !== serializeSettings(new FormData(getTrainingForm()))) return;
  ownReading.previewedSettings = settings;
  showPreviewProblem(isSuccess ? null : content);
  ownReading.state = !isSuccess ? "stale" : content.firstElementChild ? "current" : "incomplete";
  if (ownReading.state !== "current") return;
  for (const { dataset } of content.querySelectorAll("[data-figure]")) ownReading.baselines[dataset.figure] = dataset.value;
  insertPreview(content);
  // Only for a new outcome or method, so that a column does not move while it is being edited.
  if (!ownReading.isSorted) sortColumns();
  ownReading.isSorted = true;
}

function showPreviewProblem(content) {
  const slot = document.getElementById("preview-problem");
  slot.replaceChildren(content ?? "");
  labelFieldErrors(slot, getTrainingForm());
  for (const element of slot.querySelectorAll("[data-field]")) {
    element.textContent = element.textContent.replace(/^(columns|derived)\./, "");
  }
}

function applySettings() {
  removeUndefinedColumns();
  saveSettings();
  updatePreview();
}

const WORKBENCH_ACTIONS = {
  ...BIN_ACTIONS,
  "read-book": readBook,
  "discard-settings": discardSettings,
  "toggle-column": toggleColumn,
  "add-derived": addDerivedInput,
  "remove-derived": (button) => {
    button.parentElement.remove();
    document.querySelector("[data-action=add-derived]").focus();
    applySettings();
  },
  "update-preview": () => updatePreview({ isRequested: true }),
  validate: () => updatePreview({ isValidated: true }),
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("#training-form [data-action]");
  if (button) WORKBENCH_ACTIONS[button.dataset.action](button);
});

// On the window, so that console.js has already enabled the fields of a newly selected target.
addEventListener("change", ({ target: field }) => {
  if (field.form !== getTrainingForm()) return;
  if (field.id === "column-order") return sortColumns();
  if (field.type === "file" && !field.files.length && field.required) return;
  if (field.type === "file" || (field.closest("#file-options") && reading?.workbench.isConnected)) return readBook();
  if (!field.name || !getWorkbench().contains(field)) return;
  if (field.closest("#outcome-settings")) Object.assign(reading, { baselines: {}, isSorted: false });
  if (field.name === "method") {
    reading.isSorted = false;
    for (const element of document.querySelectorAll("[data-method]")) element.hidden = element.dataset.method !== field.value;
  }
  applySettings();
});

addEventListener("input", ({ target: field }) => {
  if (["column-search", "column-filter"].includes(field.id)) filterColumns();
  else if (field.name && field.closest("#workbench")) saveSettings();
});

// console.js sets data-ready once it has restored the form, also after a change of language.
new MutationObserver(() => {
  if (!("ready" in document.documentElement.dataset) || !getTrainingForm() || getWorkbench().firstChild) return;
  // After a change of language, there has been a reading, and the user knows the settings.
  document.getElementById("restored-notice").hidden = Boolean(reading) || !getSavedSettingsField().value;
  if (getTrainingForm().querySelector("[name=from_version]")) readBook();
}).observe(document.documentElement, { attributeFilter: ["data-ready"] });

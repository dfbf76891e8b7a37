// The workbench's settings: how they are sent, and how they outlast a new reading of the book.

const getTrainingForm = () => document.getElementById("training-form");
const getWorkbench = () => document.getElementById("workbench");
// drafts.js keeps this hidden field across a reload, Back and a change of language.
const getSavedSettingsField = () => getTrainingForm().querySelector("[name=saved_settings]");

// Returns the saved [name, { value, isNumber }] pairs, with numbers in the page's language.
function loadSettings() {
  const { language, settings = [] } = JSON.parse(getSavedSettingsField().value || "{}");
  if (!settings.length || hasDecimalComma(language) === hasDecimalComma(getPageLanguage())) return settings;
  // In a list such as "-7, -8", a comma before no digit separates items.
  const swapSeparators = (text) => text.replace(/[.,](?=\d)/g, (separator) => (separator === "." ? "," : "."));
  return settings.map(([name, { value, isNumber }]) => [name, { value: isNumber ? swapSeparators(value) : value, isNumber }]);
}

// Keeps the settings of absent columns, which return if the book was merely misread.
function saveSettings() {
  const fields = [...getWorkbench().querySelectorAll("[name]")];
  if (!fields.length) return;
  const settings = new Map(loadSettings().filter(([name]) => !name.startsWith("derived_")));
  for (const { name } of fields) settings.delete(name);
  for (const field of fields) {
    if (!field.value || field.matches(":disabled") || (isCheckable(field) && !field.checked)) continue;
    settings.set(field.name, { value: field.value, isNumber: "number" in field.dataset });
  }
  getSavedSettingsField().value = JSON.stringify({ language: getPageLanguage(), settings: [...settings] });
  saveDraft(getTrainingForm());
}

function discardSettings() {
  deletePageDrafts();
  location.reload();
}

// Returns text that changes whenever a setting that affects the preview does.
function serializeSettings(body) {
  const ignoredNames = ["csrf_token", "data", "model", "include_outcomes"];
  return JSON.stringify([...body].filter(([name]) => !ignoredNames.includes(name)).sort());
}

// A wide book has more controls than a request may have fields, but most of them are empty.
document.addEventListener("formdata", ({ target: form, formData }) => {
  if (form !== getTrainingForm()) return;
  formData.delete("saved_settings");
  for (const [name, value] of [...formData]) {
    if (value === "") formData.delete(name);
  }
});

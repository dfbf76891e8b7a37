// Reading and restoring the values of form fields. console.js and drafts.js call these functions.

// A line with one numeral and any unit. An expression has a decimal point in every language.
const QUANTITY_PATTERN = /^[^\d.,*/+()\n-]*(?:^[+-])?[\d.,]*\d(?:e[+-]?\d+)?[^\d.,*/+()\n-]*$/gim;

const getPageLanguage = () => document.documentElement.lang;
const hasDecimalComma = (language) => (0.5).toLocaleString(language).includes(",");

// Returns `text` with the separators of `toLanguage` in place of those of `fromLanguage`.
function convertSeparators(text, fromLanguage, toLanguage) {
  if (hasDecimalComma(fromLanguage) === hasDecimalComma(toLanguage)) return text;
  const swapSeparator = (separator) => (separator === "." ? "," : ".");
  return text.replace(QUANTITY_PATTERN, (quantity) => quantity.replace(/[.,]/g, swapSeparator));
}

// Copies the value of `field` to its slider or text field. A slider always has a decimal point.
function mirrorValue(field) {
  const mirror = document.getElementById(field.dataset.mirror);
  const languages = field.type === "range" ? ["en", getPageLanguage()] : [getPageLanguage(), "en"];
  mirror.value = convertSeparators(field.value, ...languages);
}

const listFields = (root) => root.querySelectorAll("[name]:not(button, [type=hidden], [type=file])");
const isCheckable = (field) => ["radio", "checkbox"].includes(field.type);

// Returns [key, field] for each of `fields`. Alternative fieldsets, radio buttons and rows reuse names.
function assignKeys(fields) {
  const counts = new Map();
  return [...fields].map((field) => {
    const name = JSON.stringify([field.closest("[data-case]")?.dataset.case, field.name, isCheckable(field) && field.value]);
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [name + counts.get(name), field];
  });
}

function getValue(field) {
  if (field.type === "select-multiple") return [...field.selectedOptions].map(({ value }) => value);
  return isCheckable(field) ? field.checked : field.value;
}

function setValue(field, value, language) {
  if (field.type === "select-multiple") for (const option of field.options) option.selected = value.includes(option.value);
  else if (isCheckable(field)) field.checked = value;
  else if ("number" in field.dataset) field.value = convertSeparators(value, language, getPageLanguage());
  else if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
}

const readFieldValues = (fields) => Object.fromEntries(assignKeys(fields).map(([key, field]) => [key, getValue(field)]));
const readValues = (root) => readFieldValues(listFields(root));

// Sets `fields` to `values`, which were read from a page in `language`.
function restoreFieldValues(fields, values, language = getPageLanguage()) {
  for (const [key, field] of assignKeys(fields)) {
    if (key in values) setValue(field, values[key], language);
  }
}

const restoreValues = (root, values, language) => restoreFieldValues(listFields(root), values, language);

// Templates percent-encode a column name. decodeURIComponent would throw on any other "%".
const decodeName = ({ name }) => new URLSearchParams(`name=${name}`).get("name");

// Returns the field of `form` that an error's `path` refers to, and its row number if it has one.
function findErrorField(form, path) {
  const findFields = (name) => [...form.querySelectorAll("[name]")].filter((field) => decodeName(field) === name);
  // The path "rules.0.code" is the field "rule_code" of the first row.
  const [, prefix, index, key] = path.match(/^(\w+)s\.(\d+)\.(\w+)/) ?? [];
  if (prefix) return [findFields(`${prefix}_${key}`)[index], Number(index) + 1];
  const names = [path, `input:${path}`, path.replace(/^(offer|points)\./, "")];
  return names.map(findFields).find((fields) => fields.length === 1) ?? [];
}

// Replaces each field name in the errors in `slot` with the field's label, and marks the field.
function labelFieldErrors(slot, form) {
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  for (const element of slot.querySelectorAll("[data-field]")) {
    const [field, rowNumber] = findErrorField(form, element.dataset.field);
    const label = field?.labels?.[0]?.firstChild.textContent.trim();
    if (!label) continue;
    element.textContent = rowNumber ? `${label} (${rowNumber})` : label;
    field.ariaInvalid = "true";
  }
}

// The server also rejects swapped dates, but with an error page that lacks the other filters.
function validateDateRange({ elements: { from, to } }) {
  to.setCustomValidity(to.value && from.value > to.value ? to.dataset.reversedMessage : "");
}

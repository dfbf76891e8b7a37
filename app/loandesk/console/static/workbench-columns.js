// The workbench's list of columns: opening, filtering, sorting, and the insertion of a preview.

// By id, the content of regions in closed columns. Inserting it late keeps a wide book fast.
const deferredRegions = new Map();
const fileIndices = new WeakMap();
const COLUMN_FILTERS = {
  "": () => true,
  used: (column) => column.dataset.role === "feature",
  unused: (column) => column.dataset.role !== "feature",
  warned: (column) => column.querySelector(".error-text, .warning-text"),
};
const COLUMN_COMPARATORS = {
  value: (first, second) => (second.dataset.informationValue || -1) - (first.dataset.informationValue || -1),
  file: () => 0,
  name: (first, second) => first.dataset.name.localeCompare(second.dataset.name, getPageLanguage(), { numeric: true }),
};

const listColumns = () => [...document.getElementById("columns").children];
const normalizeSearchText = (text) => text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replaceAll("đ", "d");

function initializeColumns() {
  deferredRegions.clear();
  listColumns().forEach((column, index) => fileIndices.set(column, index));
}

// An open column stays visible if `keepsOpen`, so that a preview does not hide what is being edited.
function filterColumns(keepsOpen = false) {
  const query = normalizeSearchText(document.getElementById("column-search").value.trim());
  const matchesFilter = COLUMN_FILTERS[document.getElementById("column-filter").value];
  for (const column of listColumns()) {
    if (keepsOpen && column.matches(":focus-within, :has([aria-expanded=true])")) continue;
    column.hidden = !(matchesFilter(column) && normalizeSearchText(column.dataset.name).includes(query));
  }
  document.getElementById("no-columns").hidden = listColumns().some((column) => !column.hidden);
}

function sortColumns() {
  const compare = COLUMN_COMPARATORS[document.getElementById("column-order").value];
  const getIndex = (column) => fileIndices.get(column) ?? Number.MAX_SAFE_INTEGER;
  const columns = listColumns().sort((first, second) => compare(first, second) || getIndex(first) - getIndex(second));
  // Moving an element takes the keyboard focus from it, so the others move around that one.
  const anchorIndex = columns.findIndex((column) => column.matches(":focus-within"));
  if (anchorIndex < 0) return document.getElementById("columns").append(...columns);
  columns[anchorIndex].before(...columns.slice(0, anchorIndex));
  columns[anchorIndex].after(...columns.slice(anchorIndex + 1));
}

function toggleColumn(button) {
  const detail = document.getElementById(button.getAttribute("aria-controls"));
  detail.hidden = !detail.hidden;
  button.ariaExpanded = String(!detail.hidden);
  for (const region of detail.querySelectorAll("[id]")) {
    if (deferredRegions.has(region.id)) fillRegion(deferredRegions.get(region.id));
  }
}

function fillRegion(source) {
  const id = source.dataset.region;
  const region = document.getElementById(id);
  deferredRegions.delete(id);
  if (region?.closest(".column-detail[hidden]")) deferredRegions.set(id, source);
  else if (region?.matches(".bin-region")) replaceBinEditor(region, source);
  else region?.replaceChildren(...source.childNodes);
}

// Inserts the figures of `fragment` and leaves every setting's control in place.
function insertPreview(fragment) {
  for (const column of fragment.querySelectorAll(".column")) {
    if (!document.getElementById(column.id)) document.getElementById("columns").append(column);
  }
  for (const { dataset } of fragment.querySelectorAll("[data-column]")) {
    const { column: id, ...properties } = dataset;
    Object.assign(document.getElementById(id).dataset, properties);
  }
  fragment.querySelectorAll("[data-region]").forEach(fillRegion);
  filterColumns(true);
}

function addDerivedInput() {
  const container = document.getElementById("derived-inputs");
  const indices = [...container.querySelectorAll("input")].map(({ name }) => Number(name.split(":")[1]));
  container.append(cloneTemplate("derived-input"));
  const fields = container.lastElementChild.querySelectorAll("input");
  for (const field of fields) field.name += Math.max(-1, ...indices) + 1;
  fields[0].focus();
}

// The settings of a renamed or removed derived input would refer to an unknown column.
function removeUndefinedColumns() {
  const names = [...document.querySelectorAll("[name^='derived_name:']")].map(({ value }) => value.trim());
  for (const column of document.querySelectorAll(".column[data-derived]")) {
    if (!names.includes(column.dataset.name)) column.remove();
  }
}

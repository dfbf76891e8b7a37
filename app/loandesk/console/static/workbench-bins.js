// The bin editor of a scorecard. An edit writes a column's hidden `edges` or `groups` field.
// Bins are identified by an edge or a category, so that an edit also applies to a stale table.

// By column element, the earlier values of its bins field.
const binHistories = new WeakMap();
let isReplacingEditor = false;

const getEditorData = (control) => control.closest(".bin-editor").dataset;
const getBinsField = (control, key) => control.closest(".column").querySelector(`[name^="${key}:"]`);
const listBinsFields = (control) => [getBinsField(control, "edges"), getBinsField(control, "groups")];

function writeBins(control, values) {
  const fields = listBinsFields(control);
  fields.forEach((field, index) => (field.value = values[index]));
  updateEditorButtons(control.closest(".column"));
  fields[0].dispatchEvent(new Event("change", { bubbles: true }));
}

function setBins(control, edgesText, groupsText) {
  const column = control.closest(".column");
  binHistories.set(column, [...(binHistories.get(column) ?? []), listBinsFields(control).map(({ value }) => value)]);
  writeBins(control, [edgesText, groupsText]);
}

// Edges stay text in the page's language. The server parses and sorts them.
function editEdges(control, edit) {
  const text = getBinsField(control, "edges").value || getEditorData(control).edges;
  const edges = text.split(";").map((edge) => edge.trim());
  setBins(control, edit(edges).filter(Boolean).join(";"), "");
}

// `edit` receives the current groups, and a function that finds the one of a displayed bin.
function editGroups(control, edit) {
  const displayedGroups = JSON.parse(getEditorData(control).groups);
  const groups = JSON.parse(getBinsField(control, "groups").value || getEditorData(control).groups);
  const findGroup = (index) => groups.find((group) => group.includes(displayedGroups[index][0])) ?? displayedGroups[index];
  setBins(control, "", JSON.stringify(edit(groups, findGroup).filter((group) => group.length)));
}

function commitEdge(input) {
  const [oldEdge, newEdge] = [input.dataset.edge, input.value.trim()];
  if (isReplacingEditor || newEdge === oldEdge) return;
  input.dataset.edge = newEdge;
  editEdges(input, (edges) => [...edges.filter((edge) => edge !== oldEdge), newEdge]);
}

function mergeIntervals(button) {
  const upperEdge = button.closest("tr").querySelector("[data-edge]").dataset.edge;
  editEdges(button, (edges) => edges.filter((edge) => edge !== upperEdge));
}

function mergeGroups(button) {
  editGroups(button, (groups, findGroup) => {
    const [first, second] = [findGroup(button.value), findGroup(Number(button.value) + 1)];
    if (first === second) return groups;
    return groups.map((group) => (group === first ? [...first, ...second] : group === second ? [] : group));
  });
}

function splitGroup(button) {
  editGroups(button, (groups, findGroup) =>
    groups.flatMap((group) => (group === findGroup(button.value) ? group.map((category) => [category]) : [group])),
  );
}

function moveCategory(button) {
  const [categoryField, destinationField] = button.parentElement.querySelectorAll("select");
  const category = JSON.parse(categoryField.value);
  editGroups(button, (groups, findGroup) => {
    const destination = destinationField.value ? findGroup(destinationField.value) : [];
    return [...new Set([...groups, destination])].map((group) => [
      ...group.filter((other) => other !== category),
      ...(group === destination ? [category] : []),
    ]);
  });
}

const BIN_ACTIONS = {
  "split-interval": (button) => editEdges(button, (edges) => [...new Set([...edges, button.value])]),
  "merge-intervals": mergeIntervals,
  "split-group": splitGroup,
  "merge-groups": mergeGroups,
  "move-category": moveCategory,
  "reset-bins": (button) => setBins(button, "", ""),
  "undo-bins": (button) => writeBins(button, binHistories.get(button.closest(".column")).pop()),
};

function updateEditorButtons(column) {
  const focusedElement = document.activeElement;
  column.querySelector("[data-action=undo-bins]").hidden = !binHistories.get(column)?.length;
  column.querySelector("[data-action=reset-bins]").hidden = !listBinsFields(column).some(({ value }) => value);
  if (focusedElement.hidden) column.querySelector("[aria-expanded]").focus({ preventScroll: true });
}

// Keeps the keyboard focus on the equivalent control, with any edge that is still being typed.
function replaceBinEditor(region, source) {
  const listControls = () => [...region.querySelectorAll("input, select, button")];
  const oldControl = region.contains(document.activeElement) ? document.activeElement : null;
  const oldIndex = listControls().indexOf(oldControl);
  isReplacingEditor = true;
  region.replaceChildren(...source.childNodes);
  isReplacingEditor = false;
  if (!oldControl) return;
  const getIdentity = (control) => control.dataset.edge ?? control.ariaLabel ?? control.dataset.action ?? control.labels[0].firstChild.data;
  const controls = listControls();
  const sameControl = controls.find((control) => getIdentity(control) === getIdentity(oldControl));
  (sameControl ?? controls[Math.min(oldIndex, controls.length - 1)])?.focus({ preventScroll: true });
  if (sameControl?.dataset.edge) {
    sameControl.value = oldControl.value;
    sameControl.setSelectionRange(oldControl.selectionStart, oldControl.selectionEnd);
  }
}

document.addEventListener("focusout", ({ target }) => {
  if (target.matches?.("[data-edge]")) commitEdge(target);
});

document.addEventListener("keydown", ({ target, key }) => {
  if (key === "Enter" && target.matches("[data-edge]")) commitEdge(target);
});

// Tabs, by the WAI-ARIA pattern. Each is a link to the page with that tab selected.

const listTabs = () => [...document.querySelectorAll("[role=tab]")];
// With a modifier key, a click or a key press belongs to the browser.
const findTab = ({ target, altKey, ctrlKey, metaKey, shiftKey }) =>
  altKey || ctrlKey || metaKey || shiftKey ? null : target.closest("[role=tab]");

function selectTab(selectedTab) {
  for (const tab of listTabs()) {
    const isSelected = tab === selectedTab;
    tab.setAttribute("aria-selected", isSelected);
    tab.tabIndex = isSelected ? 0 : -1;
    document.getElementById(tab.getAttribute("aria-controls")).classList.toggle("selected", isSelected);
  }
  selectedTab.focus();
  // Reload, Back and a change of language then return to this tab.
  history.replaceState(null, "", selectedTab.href);
}

document.addEventListener("click", (event) => {
  const tab = findTab(event);
  if (!tab) return;
  event.preventDefault();
  selectTab(tab);
});

document.addEventListener("keydown", (event) => {
  const tabs = listTabs();
  const index = tabs.indexOf(findTab(event));
  const nextIndex = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1, " ": index }[event.key];
  if (index < 0 || nextIndex === undefined) return;
  event.preventDefault();
  selectTab(tabs.at(nextIndex % tabs.length));
});

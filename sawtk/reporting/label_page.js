// Handles the keyboard and the mouse.

const classList = new ClassList();
const store = new AnswerStore(classList);
const searchInput = getElement("search");
const newClassDialog = getElement("new-class");
const nameInput = getElement("new-class-name");

let currentIndex = 0;
/** The indices of the images that the next answer applies to: the current image, or members of its cluster. */
let targetIndices = [];
let typedDigits = "";
/** The class that Enter selects. */
let highlightedClass;

const getCurrentItem = () => pageData.items[currentIndex];
const getAnswerAt = (index) => store.getAnswer(pageData.items[index]);

/** Returns the index of the first image from `startIndex` on that has no answer, wrapping around, or -1. */
function findOpenIndex(startIndex) {
  const openIndices = [...cards.keys()].filter((index) => !getAnswerAt(index));
  return openIndices.find((index) => index >= startIndex) ?? openIndices[0] ?? -1;
}

/** Lists the classes that match the typed digits or the search, and moves the highlight by `step`. */
function filterClasses(step = 0) {
  const entries = typedDigits ? classList.findByNumberPrefix(typedDigits) : classList.findByName(searchInput.value);
  if (step) highlightedClass = entries[entries.indexOf(highlightedClass) + step] ?? highlightedClass;
  else if (typedDigits) highlightedClass = entries.find((entry) => entry.number === typedDigits);
  else highlightedClass = searchInput.value.trim() ? entries[0] : undefined;
  renderClasses(entries, highlightedClass);
}

/** Makes `index` the current image, and discards the typed digits and the search. */
function selectImage(index, indices) {
  currentIndex = Math.max(0, Math.min(cards.length - 1, index));
  targetIndices = indices ?? [currentIndex];
  if (typedDigits || searchInput.value || highlightedClass) {
    typedDigits = "";
    searchInput.value = "";
    filterClasses();
  }
  showStatus("");
  renderSelection(currentIndex, targetIndices);
}

/** Answers the images `indices`, and selects the next open image. See `AnswerStore.setLabel`. */
function applyLabel(label, indices = targetIndices, createsClass = false) {
  const items = indices.map((index) => pageData.items[index]);
  store.setLabel(items, label, createsClass);
  if (createsClass) filterClasses();
  renderAnswers(store);
  const [, caption] = describeAnswer(items[0], store.getAnswer(items[0]));
  const openIndex = findOpenIndex(indices[0]);
  selectImage(openIndex < 0 ? currentIndex : openIndex);
  const summary = items.length > 1 ? `${caption} (${items.length} images)` : caption;
  showStatus(openIndex < 0 ? "All images are done. Save the CSV." : summary);
}

/** Selects a class as soon as only one number starts with the typed digits. */
function typeDigit(digit) {
  const digits = typedDigits + digit;
  const matches = classList.findByNumberPrefix(digits);
  if (matches.length === 1 && matches[0].number === digits) return applyLabel(matches[0].name);
  typedDigits = matches.length ? digits : "";
  filterClasses();
  showStatus(matches.length ? `${digits}… Type another digit, or Enter.` : `No class has the number ${digits}.`);
}

function saveAnswers(answers, stem) {
  if (!answers.length) return showStatus("There are no answers to save.");
  getElement("fit-argument").textContent = `--labeled ${store.downloadAnswers(answers, stem)}`;
  getElement("saved-notice").hidden = false;
  renderAnswers(store);
}

/** The handlers of the `data-action` attributes. Each receives the clicked element, if there is one. */
const actions = {
  selectClass: (button) => applyLabel(classList.list().find(({ number }) => number === button.dataset.number).name),
  accept: () => applyLabel(getCurrentItem().suggestion, [currentIndex]),
  keep: () => getCurrentItem().currentLabel !== null && applyLabel(getCurrentItem().currentLabel),
  removeLabel: () => getCurrentItem().currentLabel !== null && applyLabel(""),
  skip: () => applyLabel(null),
  clear: () => applyLabel(undefined),
  save: () => saveAnswers(store.listPageAnswers(), `labels_${pageData.roundId}`),
  saveEarlier: () => saveAnswers(store.listEarlierAnswers(), `earlier_labels_${pageData.roundId}`),
  toggleZoom: () => getElement("zoom").toggleAttribute("hidden"),
  undo() {
    const items = store.undoLabel();
    filterClasses();
    renderAnswers(store);
    selectImage(items.length ? pageData.items.indexOf(items[0]) : currentIndex);
    showStatus(items.length ? "The last answer is undone." : "There is nothing to undo.");
  },
  openNewClass() {
    nameInput.value = searchInput.value;
    getElement("new-class-error").textContent = "";
    newClassDialog.showModal();
  },
  /** Targets the cluster's open images or, if there are none, those that are not skipped. */
  selectCluster(button) {
    const cluster = button?.closest(".cluster") ?? cards[currentIndex].closest(".cluster");
    const members = [...cards.keys()].filter((index) => cluster?.contains(cards[index]));
    let indices = members.filter((index) => !getAnswerAt(index));
    if (!indices.length) indices = members.filter((index) => getAnswerAt(index).label !== null);
    if (!indices.length) return showStatus("Select a cluster with an image that is not skipped.");
    selectImage(indices[0], indices);
    showStatus(`Choose a class for ${indices.length} image(s), or N for a new one. Esc cancels.`);
  },
};

const NAVIGATION_KEYS = new Map([
  ["ArrowLeft", () => selectImage(currentIndex - 1)],
  ["ArrowRight", () => selectImage(currentIndex + 1)],
  ["ArrowUp", () => selectImage(findCardInAdjacentRow(currentIndex, -1))],
  ["ArrowDown", () => selectImage(findCardInAdjacentRow(currentIndex, 1))],
  ["Home", () => selectImage(0)],
  ["End", () => selectImage(cards.length - 1)],
  ["Backspace", () => selectImage(currentIndex, targetIndices)],
  ["/", () => searchInput.focus()],
]);
const SEARCH_KEYS = new Map([
  ["ArrowUp", () => filterClasses(-1)],
  ["ArrowDown", () => filterClasses(1)],
]);
const CONTROL_KEYS = new Map([
  ["s", actions.save],
  ["z", actions.undo],
]);
const LETTER_KEYS = new Map(
  [...document.querySelectorAll("[aria-keyshortcuts]")].map((button) => [
    button.getAttribute("aria-keyshortcuts").toLowerCase(),
    actions[button.dataset.action],
  ]),
);

function cancelInput() {
  getElement("zoom").hidden = true;
  selectImage(currentIndex);
}

function findKeyHandler(event) {
  const isSearching = event.target === searchInput;
  // In a layout without Latin letters, the position of the key selects the action.
  const letter = (/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  if (newClassDialog.open || event.isComposing || event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) return isSearching || event.shiftKey ? undefined : CONTROL_KEYS.get(letter);
  if (event.key === "Escape") return cancelInput;
  if (event.key === "Enter") return highlightedClass && (() => applyLabel(highlightedClass.name));
  if (isSearching) return SEARCH_KEYS.get(event.key);
  if (NAVIGATION_KEYS.has(event.key)) return NAVIGATION_KEYS.get(event.key);
  if (event.repeat) return undefined; // A held key must not label a series of images.
  // `code` covers the layouts whose digits need Shift, such as AZERTY.
  const digit = /^\d$/.exec(event.key)?.[0] ?? /^Digit(\d)$/.exec(event.code)?.[1];
  return digit ? () => typeDigit(digit) : LETTER_KEYS.get(letter);
}

function handleKey(event) {
  const handler = findKeyHandler(event);
  if (!handler) return;
  event.preventDefault();
  handler();
}

function handleClick({ target }) {
  const index = cards.indexOf(target.closest(".card"));
  const element = target.closest("[data-action]");
  if (index >= 0) selectImage(index);
  if (element) actions[element.dataset.action](element);
}

function submitNewClass(event) {
  event.preventDefault();
  const name = nameInput.value.normalize("NFC").trim();
  const error = classList.findNameError(name);
  getElement("new-class-error").textContent = error;
  if (error) return;
  newClassDialog.close();
  applyLabel(name, targetIndices, true);
}

filterClasses();
renderAnswers(store);
if (cards.length) {
  selectImage(findOpenIndex(0));
  document.addEventListener("keydown", handleKey);
  document.addEventListener("click", handleClick);
  document.addEventListener("dblclick", ({ target }) => target.matches("main img") && actions.toggleZoom());
  getElement("new-class-form").addEventListener("submit", submitNewClass);
  getElement("new-class-cancel").addEventListener("click", () => newClassDialog.close());
  searchInput.addEventListener("input", () => {
    typedDigits = "";
    filterClasses();
  });
} else {
  getElement("earlier-notice").addEventListener("click", handleClick);
}
window.addEventListener("storage", () => {
  if (!store.isPersistent) return;
  store.loadAnswers();
  filterClasses();
  renderAnswers(store);
});
window.addEventListener("beforeunload", (event) => {
  if (!store.isPersistent && store.listPageAnswers().some(([, answer]) => !answer.isSaved)) event.preventDefault();
});

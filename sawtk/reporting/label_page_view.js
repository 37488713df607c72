// Displays the answers and the classes. User text is assigned only to `textContent` and to attributes.

const getElement = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll("main .card")];

function createElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function showStatus(message) {
  getElement("status").textContent = message;
}

/** Returns the `data-state` and the caption of a card. */
function describeAnswer(item, answer) {
  if (!answer) return ["open", item.currentLabel === null ? "No label" : "Not checked"];
  if (answer.label === null) return ["skipped", "Skipped"];
  if (answer.label === "") return ["changed", "Label removed"];
  const isChanged = item.currentLabel !== null && item.currentLabel !== answer.label;
  return isChanged ? ["changed", `→ ${answer.label}`] : ["labeled", `✓ ${answer.label}`];
}

function renderAnswers(store) {
  const answers = pageData.items.map((item) => store.getAnswer(item));
  cards.forEach((card, index) => {
    const [state, caption] = describeAnswer(pageData.items[index], answers[index]);
    const element = card.querySelector(".answer");
    if (element.textContent === caption) return;
    card.dataset.state = state;
    element.textContent = element.title = caption;
  });
  const doneCount = answers.filter(Boolean).length;
  const rows = answers.filter((answer) => answer?.line);
  const unsavedCount = rows.filter((answer) => !answer.isSaved).length;
  Object.assign(getElement("progress-bar"), { max: cards.length || 1, value: doneCount });
  getElement("progress").textContent =
    `${rows.length} of ${cards.length} answered, ${doneCount - rows.length} skipped, ${unsavedCount} unsaved`;
  getElement("save").disabled = !rows.length;
  getElement("storage-warning").hidden = store.isPersistent;
  const earlierCount = store.listEarlierAnswers().length;
  getElement("earlier-count").textContent = earlierCount;
  getElement("earlier-notice").hidden = !earlierCount;
}

/** Lists the classes `entries`, and highlights the one that Enter selects. */
function renderClasses(entries, highlightedEntry) {
  const buttons = entries.map((entry) => {
    const button = Object.assign(document.createElement("button"), { title: entry.name, tabIndex: -1 });
    Object.assign(button.dataset, { action: "selectClass", number: entry.number });
    button.classList.toggle("highlighted", entry === highlightedEntry);
    button.append(createElement("kbd", entry.number), " ", createElement("bdi", entry.name));
    if (entry.isNew) button.append(createElement("small", "new"));
    return button;
  });
  getElement("classes").replaceChildren(...(buttons.length ? buttons : ["No class matches."]));
  buttons[entries.indexOf(highlightedEntry)]?.scrollIntoView({ block: "nearest" });
}

/** Outlines the cards that the next answer applies to, and focuses the card `currentIndex`. */
function renderSelection(currentIndex, targetIndices) {
  for (const card of document.querySelectorAll("main .targeted")) card.classList.remove("targeted");
  for (const index of targetIndices) cards[index].classList.add("targeted");
  document.querySelector(".card[tabindex='0']")?.setAttribute("tabindex", "-1");
  const card = cards[currentIndex];
  getElement("zoom").replaceChildren(card.cloneNode(true));
  card.tabIndex = 0;
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
  for (const button of document.querySelectorAll("aside :is([data-action=keep], [data-action=removeLabel])")) {
    button.disabled = pageData.items[currentIndex].currentLabel === null;
  }
}

/** Returns the index of the horizontally nearest card in the row below (`step` 1) or above (-1) the card `index`. */
function findCardInAdjacentRow(index, step) {
  const origin = cards[index].getBoundingClientRect();
  let nearest = null;
  for (let candidate = index + step; cards[candidate]; candidate += step) {
    const { top, left } = cards[candidate].getBoundingClientRect();
    if (top === origin.top) continue;
    if (nearest && top !== nearest.top) break;
    const distance = Math.abs(left - origin.left);
    if (!nearest || distance < nearest.distance) nearest = { index: candidate, top, distance };
  }
  return nearest?.index ?? index;
}


// The user's answers: their storage, the undo history and the CSV file.
//
// An answer is `{label, previousLabel, isNewClass, classNumber, line, isSaved}`. `label` is "" for a removed label and
// null for a skipped image, `previousLabel` is the label that the page showed, and `line` is the row of the CSV file.

// Pages with file:// URLs can share one localStorage. One key per image lets tabs write without overwriting each other.
const STORAGE_PREFIX = `sawtk-label:1:${location.pathname}:`;

class AnswerStore {
  isPersistent = true;
  /** Maps an image's id to its answer. It includes the answers from earlier versions of the page. */
  #answers = new Map();
  #history = [];

  constructor(classList) {
    this.classList = classList;
    this.#accessStorage(() => {
      localStorage.setItem(STORAGE_PREFIX, "");
      localStorage.removeItem(STORAGE_PREFIX);
    });
    this.loadAnswers();
  }

  /** Reads the stored answers, and restores the new classes that this page's images have. */
  loadAnswers() {
    this.#accessStorage(() => {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX));
      const readEntry = (key) => [key.slice(STORAGE_PREFIX.length), JSON.parse(localStorage.getItem(key) || null)];
      this.#answers = new Map(keys.map(readEntry).filter(([, answer]) => answer));
    });
    const answers = pageData.items.map((item) => this.#getMatchingAnswer(item)).filter((answer) => answer?.isNewClass);
    for (const { label } of answers.sort((first, second) => first.classNumber - second.classNumber)) {
      if (!this.classList.entries.has(label) && !this.classList.findNameError(label)) this.classList.addClass(label);
    }
  }

  /** Returns the answer for `item`, unless it was given for another current label or its class no longer exists. */
  getAnswer(item) {
    const answer = this.#getMatchingAnswer(item);
    return answer && (!answer.label || this.classList.entries.has(answer.label)) ? answer : undefined;
  }

  /** Answers `items` as one undo step. An undefined `label` clears their answers. */
  setLabel(items, label, createsClass = false) {
    if (createsClass) this.classList.addClass(label);
    const previousAnswers = items.map((item) => this.#answers.get(item.id));
    this.#history.push({ items, previousAnswers, createdClass: createsClass ? label : null });
    for (const item of items) this.#storeAnswer(item.id, label === undefined ? label : this.#createAnswer(item, label));
  }

  /** Reverts the last `setLabel`, and returns its items. */
  undoLabel() {
    const { items = [], previousAnswers, createdClass } = this.#history.pop() ?? {};
    items.forEach((item, index) => {
      this.#storeAnswer(item.id, previousAnswers[index] && { ...previousAnswers[index], isSaved: false });
    });
    this.classList.entries.delete(createdClass);
    return items;
  }

  /** Returns an `[id, answer]` pair for each image of this page that has a row in the CSV file. */
  listPageAnswers() {
    return pageData.items.flatMap((item) => {
      const answer = this.getAnswer(item);
      return answer?.line ? [[item.id, { ...this.#createAnswer(item, answer.label), isSaved: answer.isSaved }]] : [];
    });
  }

  /** Returns the `[id, answer]` pairs that were never saved, for images that are no longer on the page. */
  listEarlierAnswers() {
    const pageIds = new Set(pageData.items.map((item) => item.id));
    const hasValidLabel = ({ label, isNewClass }) =>
      !label || this.classList.entries.has(label) || (isNewClass && !this.classList.findNameError(label));
    return [...this.#answers].filter(
      ([id, answer]) => !pageIds.has(id) && answer.line && !answer.isSaved && hasValidLabel(answer),
    );
  }

  /** Downloads `[id, answer]` pairs as `<stem>_<local time>.csv`, and returns that name. */
  downloadAnswers(answers, stem) {
    const localTime = new Date(Date.now() - new Date().getTimezoneOffset() * 60000).toISOString();
    const lines = [pageData.headerCells.join(","), ...answers.map(([, answer]) => answer.line)];
    const link = document.createElement("a");
    link.download = `${stem}_${localTime.slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.csv`;
    link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    link.click();
    for (const [id, answer] of answers) this.#storeAnswer(id, { ...answer, isSaved: true });
    return link.download;
  }

  #getMatchingAnswer(item) {
    const answer = this.#answers.get(item.id);
    return answer?.previousLabel === item.currentLabel ? answer : undefined;
  }

  #createAnswer(item, label) {
    const { cell = '""', isNew = false, number } = this.classList.entries.get(label) ?? {};
    const cells = [...item.cells];
    cells[pageData.columns.indexOf("label")] = cell;
    if (isNew) cells[pageData.columns.indexOf("new_class")] = '"yes"';
    const line = label === null ? null : cells.join(",");
    return { label, previousLabel: item.currentLabel, isNewClass: isNew, classNumber: number, line, isSaved: false };
  }

  #storeAnswer(id, answer) {
    if (answer) this.#answers.set(id, answer);
    else this.#answers.delete(id);
    this.#accessStorage(() => {
      if (answer) localStorage.setItem(STORAGE_PREFIX + id, JSON.stringify(answer));
      else localStorage.removeItem(STORAGE_PREFIX + id);
    });
  }

  /** Calls `operation`. It throws if the storage is disabled or full, and the answers then remain in memory. */
  #accessStorage(operation) {
    try {
      operation();
    } catch {
      this.isPersistent = false;
    }
  }
}


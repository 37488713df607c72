// The class list: each class's number, and the rules for the name of a new class.

const pageData = JSON.parse(document.getElementById("page-data").textContent);
const RESERVED_NAME = new RegExp(`^(?:${pageData.patterns.reservedName})$`, "u");
const RESERVED_KEY = new RegExp(`^(?:${pageData.patterns.reservedKey})$`, "u");
const FORMULA_START = new RegExp(pageData.patterns.formulaStart, "gu");

function foldCase(text) {
  return text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase();
}

/** Equates the labels that `_get_spelling_key` in files/listings/labels.py equates. */
function getSpellingKey(name) {
  const printableText = foldCase(name).replace(/(?! )[\p{C}\p{Z}]/gu, "");
  const key = printableText.trim().replace(/ +/g, " ").replace(/\.+$/, "");
  return key.replace(/^\+?0*(\p{Nd}+)(\.0+)?$/u, "$1");
}

class ClassList {
  /** Maps a name to `{name, cell, number, isNew}`. `number` is the string of digits that selects the class. */
  entries = new Map();

  constructor() {
    // Classes that are named by integers are selected by their names. Otherwise the key 0 follows 9 if that suffices.
    const hasIntegerNames = pageData.classes.every(({ name }) => /^(0|[1-9]\d{0,3})$/.test(name));
    pageData.classes.forEach(({ name, cell }, index) => {
      const ordinal = pageData.classes.length === 10 ? (index + 1) % 10 : index + 1;
      this.entries.set(name, { name, cell, number: hasIntegerNames ? name : String(ordinal), isNew: false });
    });
  }

  list() {
    return [...this.entries.values()];
  }

  /** Returns why `fit` would not read `name` as a separate new class, or null. */
  findNameError(name) {
    const spellingKey = getSpellingKey(name);
    if (!spellingKey) return "Enter a name.";
    if (/[\p{Cc}\p{Cs}]|\\udc[89a-f][0-9a-f]/u.test(name)) return "Remove the control characters from the name.";
    const similarClass = this.list().find((entry) => getSpellingKey(entry.name) === spellingKey);
    if (similarClass) {
      return `The class “${similarClass.name}” exists. Select it with ${similarClass.number}, or choose another name.`;
    }
    if (RESERVED_NAME.test(name) || RESERVED_KEY.test(foldCase(name).replace(/[^\p{L}\p{N}]/gu, ""))) {
      return `“${name}” marks a missing label. Choose another name, or skip the image.`;
    }
    return null;
  }

  addClass(name) {
    const usedNumbers = new Set(this.list().map((entry) => entry.number));
    let number = 1;
    while (usedNumbers.has(String(number))) number += 1;
    const cell = `"${name.replace(FORMULA_START, "'").replaceAll('"', '""')}"`;
    this.entries.set(name, { name, cell, number: String(number), isNew: true });
  }

  findByNumberPrefix(digits) {
    return this.list().filter((entry) => entry.number.startsWith(digits));
  }

  /** Returns the classes whose name contains `query`, with an exact match first. */
  findByName(query) {
    const key = foldCase(query.trim());
    const matches = this.list().filter((entry) => foldCase(entry.name).includes(key));
    return matches.sort((first, second) => (foldCase(second.name) === key) - (foldCase(first.name) === key));
  }
}


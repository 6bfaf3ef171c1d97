"use strict";
// Sorting, copying and downloading, for every table and figure. Users' text only ever enters the page as text.

const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

const addTool = (figure, label, action) => {
  const button = element("button", { type: "button", onclick: () => action(button) }, label);
  figure.querySelector(".tools").append(button);
};

const download = (name, href) => element("a", { download: name, href }).click();

// A cell such as "0.75 (0.72 to 0.78)" sorts by the number that it starts with.
const LEADING_NUMBER = /^[+-]?\d[\d,]*(\.\d+)?(e[+-]?\d+)?(?=$|[ %])/;
const sortKey = (text) => (LEADING_NUMBER.test(text) ? parseFloat(text.replaceAll(",", "")) : text);
const collator = new Intl.Collator("en", { numeric: true });

// Blanks go last whichever way a column is sorted, and numbers before words.
const ordering = (sign) => (a, b) => {
  const rank = (key) => (key === null || key === "" ? 2 : typeof key === "number" ? 0 : 1);
  return rank(a) - rank(b) || sign * (rank(a) === 0 ? a - b : collator.compare(a, b));
};

const makeSortable = (table, sort) => {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.replaceChildren(element("button", { type: "button" }, heading.textContent));
    heading.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      sort(column, ordering(sign));
    };
  });
};

// An apostrophe keeps a spreadsheet from running a cell as a formula.
const PLAIN_NUMBER = /^[+-]?[\d.]+(e[+-]?\d+)?$/;
const delimited = (rows, separator) => {
  const cell = (value) => {
    let text = String(value ?? "");
    if (/^'*[=+\-@\t\r]/.test(text) && !PLAIN_NUMBER.test(text)) text = `'${text}`;
    return /["\r\n]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map((row) => `${row.map(cell).join(separator)}\n`).join("");
};

const makeExportable = (figure, rows) => {
  addTool(figure, "Copy", async (button) => {
    const copied = navigator.clipboard?.writeText(delimited(rows(), "\t")) ?? Promise.reject();
    button.textContent = await copied.then(() => "Copied", () => "The browser refused; use CSV");
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  addTool(figure, "CSV", () => {
    // Excel reads the file as UTF-8 only after a byte-order mark.
    const file = new Blob(["\ufeff", delimited(rows(), ",")], { type: "text/csv" });
    download(`${figure.dataset.name}.csv`, URL.createObjectURL(file));
  });
};

const classOfCell = (text) => (LEADING_NUMBER.test(text) && text.length < 32 ? "number" : text.length > 24 ? "wordy" : "");

for (const figure of document.querySelectorAll("figure.tabular")) {
  const table = figure.querySelector("table");
  const body = table.tBodies[0];
  for (const cell of body.querySelectorAll("td")) cell.className = classOfCell(cell.textContent);
  makeSortable(table, (column, order) => {
    const key = (row) => sortKey(row.cells[column].textContent);
    body.append(...[...body.rows].sort((a, b) => order(key(a), key(b))));
  });
  makeExportable(figure, () => [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent)));
}

for (const figure of document.querySelectorAll("figure.picture")) {
  addTool(figure, "SVG", () => download(`${figure.dataset.name}.svg`, figure.querySelector("image").getAttribute("href")));
}

const table = document.getElementById("gene-table");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const search = document.getElementById("gene-search");

  const filter = () => {
    const wanted = search.value.trim().toLowerCase();
    for (const row of rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
    document.getElementById("gene-count").textContent = `${rows.filter((row) => !row.hidden).length} probes.`;
  };
  search.addEventListener("input", filter);
  filter();

  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const text = (row) => row.cells[column].textContent;
      const order = (a, b) => (isNaN(a - b) ? a.localeCompare(b) : a - b);
      // Blanks go last whichever way the column is sorted.
      rows.sort((a, b) => !text(a) - !text(b) || sign * order(text(a), text(b)));
      table.tBodies[0].append(...rows);
    });
  });
}

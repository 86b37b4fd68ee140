// Search, sorting and a hint to scroll. The page reads, prints and saves its files without them.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });

// The first number of a cell such as "1,204 of 2,000" or "3.1e-08"; NaN if it has none.
function leadingNumber(text) {
  const match = text.replaceAll(",", "").match(/-?(\d+\.?\d*(e[-+]?\d+)?|inf)/);
  return match ? Number(match[0].replace("inf", "Infinity")) : NaN;
}

function cellText(cell) {
  return cell.querySelector("[aria-label]")?.getAttribute("aria-label") ?? cell.textContent.trim();
}

function sortBy(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = header.classList.contains("n");
  const keyed = Array.from(table.tBodies[0].rows, (row) => {
    const text = cellText(row.cells[header.cellIndex]);
    return { row, key: numeric ? leadingNumber(text) : text };
  });
  const byNumber = (a, b) => isNaN(a) - isNaN(b) || sign * (a - b); // Blanks come last.
  keyed.sort((a, b) => (numeric ? byNumber(a.key, b.key) : sign * collator.compare(a.key, b.key)));
  const body = document.createElement("tbody");
  table.tBodies[0].replaceChildren();
  for (const { row } of keyed) body.append(row);
  table.tBodies[0].replaceWith(body);
}

// Every word must occur in the row. A word such as cluster=3 must be all of that column's cell.
function search(table, headers, query) {
  const names = headers.map((header) => header.textContent.toLowerCase().replaceAll(" ", "_"));
  const tests = query.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const column = names.findIndex((name) => word.startsWith(name + "="));
    if (column < 0) return (cells) => cells.some((text) => text.includes(word));
    return (cells) => cells[column].replaceAll(" ", "_") === word.slice(names[column].length + 1);
  });
  let found = 0;
  for (const row of table.tBodies[0].rows) {
    const cells = Array.from(row.cells, (cell) => cellText(cell).toLowerCase());
    row.hidden = !tests.every((passes) => passes(cells));
    found += !row.hidden;
  }
  return found;
}

for (const figure of document.querySelectorAll("figure.table")) {
  const table = figure.querySelector("table");
  const headers = Array.from(table.tHead.lastElementChild.cells);
  for (const header of headers) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, header));
    header.append(button);
  }
  const input = figure.querySelector("input");
  if (!input) continue;
  const count = figure.querySelector("output");
  const all = count.textContent;
  input.hidden = false;
  input.addEventListener("input", () => {
    const found = search(table, headers, input.value);
    count.textContent = input.value.trim() ? `${found.toLocaleString("en")} found in ${all}` : all;
  });
}

const widths = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    target.parentElement.classList.toggle("wide", target.scrollWidth > target.clientWidth + 1);
  }
});
for (const box of document.querySelectorAll(".scroll")) widths.observe(box);

// For browsers whose style sheets cannot unfold a section on paper.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const section of folded) section.open = true;
  addEventListener("afterprint", () => folded.forEach((section) => (section.open = false)), { once: true });
});

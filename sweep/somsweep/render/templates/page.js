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

const tidied = (text) => text.toLowerCase().replace(/\s+/g, " ").replace(/ ?= ?/g, "=").trim();

// Equal for two ways to write one value, such as 10 and 10.0, or map_size and "map size".
function valueOf(text) {
  const bare = text.replace(/[,;:*\u2020\u2021]+$/, "");
  const number = bare ? Number(bare.replaceAll(",", "")) : NaN;
  return isNaN(number) ? bare.replaceAll("_", " ") : number;
}

// If the words start with a column's name and a value, as in "C=10" or "cluster 2": a test of a
// row for that, and the number of words used. A name or a value may have several words.
function columnTest(words, names, rows) {
  for (let count = words.length; count > 0; count--) {
    const phrase = words.slice(0, count).join(" ");
    for (const [column, name] of names.entries()) {
      const sign = phrase.replaceAll("_", " ").startsWith(name) && phrase[name.length];
      if (sign !== "=" && sign !== " ") continue;
      const wanted = [phrase.slice(name.length + 1), phrase].map(valueOf); // "motif 1" is motif_1.
      const test = (cells) => wanted.includes(valueOf(cells[column]));
      if (rows.some(test)) return [test, count];
    }
  }
}

// Shows the rows that have every word and every "column = value" of the query, and counts them.
function search(table, headers, query) {
  const names = headers.map((header) => tidied(header.textContent).replaceAll("_", " "));
  const body = Array.from(table.tBodies[0].rows);
  const rows = body.map((row) => Array.from(row.cells, (cell) => tidied(cellText(cell))));
  const words = tidied(query).split(" ").filter((word) => word && word !== "and" && word !== "with");
  const tests = [];
  while (words.length) {
    const word = words[0].replace(/[,;]$/, "");
    const inText = word.includes("=")
      ? (text) => text.split(/[,;]? /).includes(word) // So that C=10 does not find C=100.
      : (text) => text.includes(word);
    const [test, count] = columnTest(words, names, rows) ?? [(cells) => cells.some(inText), 1];
    tests.push(test);
    words.splice(0, count);
  }
  body.forEach((row, number) => (row.hidden = !tests.every((passes) => passes(rows[number]))));
  return body.filter((row) => !row.hidden).length;
}

for (const figure of document.querySelectorAll("figure.table")) {
  const table = figure.querySelector("table");
  const headers = Array.from(table.tHead.lastElementChild.cells);
  for (const header of headers) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => {
      sortBy(table, header);
      table.parentElement.scrollTop = 0;
    });
    header.append(button);
  }
  const input = figure.querySelector("input");
  if (!input) continue;
  const count = figure.querySelector("output");
  const all = count.textContent;
  const update = () => {
    const found = search(table, headers, input.value);
    const searched = figure.classList.toggle("searched", input.value.trim() !== "");
    count.textContent = searched ? `${found.toLocaleString("en")} found in ${all}` : all;
    table.parentElement.scrollTop = 0;
  };
  input.hidden = false;
  input.addEventListener("input", update);
  // After Back, the browser puts the query back in its box without an input event.
  addEventListener("pageshow", () => input.value && update());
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

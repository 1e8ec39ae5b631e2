// Files that the reader saves. The rules that keep users' text as text come from Python.

function save(title, suffix, content) {
  const name = title.replace(/[^\p{L}\p{N}=-]+/gu, "_").slice(0, 100);
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  element("a", { href, download: `${name}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function toCsv(rows) {
  const formula = new RegExp(`^(${sweep.formula})`);
  const cell = value => {
    if (typeof value !== "string") return Number.isFinite(value) ? String(value) : "";
    const text = formula.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map(row => `${row.map(cell).join(",")}\n`).join("");
}

// The first row is the header. It needs booktabs.
function toLatex(rows, isNumber) {
  const cell = text =>
    Array.from(text.normalize("NFC").replace(/\s+/g, " "), letter => sweep.latex[letter] ?? letter).join("");
  const [header, ...body] = rows.map(row => `${row.map(cell).join(" & ")} \\\\`);
  const alignment = isNumber.map(right => (right ? "r" : "l")).join("");
  return [
    `\\begin{tabular}{${alignment}}`,
    "\\toprule",
    header,
    "\\midrule",
    ...body,
    "\\bottomrule",
    "\\end{tabular}",
    "",
  ].join("\n");
}

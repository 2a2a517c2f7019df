// Saved HTML has only the tags that survive an export (see reports/markup.py). This gives it the rest.
import { h } from "./dom";

export function enrich<Root extends HTMLElement>(root: Root): Root {
  for (const fold of root.querySelectorAll<HTMLElement>(".stanmagic-fold")) {
    const [title, body] = fold.children as HTMLCollectionOf<HTMLElement>;
    const summary = h("summary", {}, ...(title.firstChild?.childNodes ?? []));
    const details = h("details", { open: fold.matches(".stanmagic-open") }, summary, body);
    summary.style.cursor = "pointer";
    details.style.cssText = fold.style.cssText;
    body.style.maxHeight = "";
    fold.replaceWith(details);
  }
  for (const row of root.querySelectorAll<HTMLTableRowElement>("tr.stanmagic-headings")) {
    for (const cell of [...row.cells]) {
      const heading = h("th", { scope: "col" }, cell.textContent);
      heading.style.cssText = cell.style.cssText;
      cell.replaceWith(heading);
    }
    row.closest("table")?.createTHead().append(row);
  }
  return root;
}

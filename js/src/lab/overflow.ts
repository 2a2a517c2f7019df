// In a narrow pane, keeps a saved output from looking whole when its edge is cut off.
import { h } from "../widgets/dom";

const SLACK_PIXELS = 2;
export const OVERFLOW_STYLE = `
  .jp-RenderedHTMLCommon .stanmagic-wrapped {
    :is(table, thead, tbody) { display: block }
    tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(5.5em, 1fr)) }
    :is(th, td) { padding: 0.1em 0.4em; max-width: none }
    tr > :first-child { grid-column: 1 / -1; font-weight: 600 }
  }
  .stanmagic-overflow { position: sticky; left: 0; opacity: 0.75; font-size: 0.92em; text-align: left }
`;

const overflows = (node: Element) => node.scrollWidth > node.clientWidth + SLACK_PIXELS;

/** A table of numbers wraps its rows. Anything else that is too wide says that it scrolls. */
export function watchOverflow(root: HTMLElement): ResizeObserver {
  const note = h("div", { className: "stanmagic-overflow" }, "Scroll sideways to see all of this.");
  const adjust = () => {
    for (const table of root.querySelectorAll(".sm-numbers")) {
      table.classList.remove("stanmagic-wrapped");
      table.classList.toggle("stanmagic-wrapped", overflows(table));
    }
    const isCut = [root, ...root.querySelectorAll("div:has(> table)")].some(overflows);
    if (!isCut) note.remove();
    else if (!note.isConnected) root.prepend(note);
  };
  // A frame later, as an observer may not resize what it watches.
  const observer = new ResizeObserver(() => requestAnimationFrame(adjust));
  observer.observe(root);
  return observer;
}

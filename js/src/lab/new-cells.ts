// Puts the cells that a report's button wrote below the report's own. It never runs them.
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import { type INotebookModel, INotebookTracker } from "@jupyterlab/notebook";

import { type CellOffer, INSERT_CELLS } from "../events";

const KEY = "stanmagic";

/** In a written cell's metadata, so that it is still known after a restart. */
type Written = { from: string; name: string; text: string };

function writtenOf(cell: ICellModel): Written | undefined {
  return cell.type === "code" ? cell.getMetadata(KEY) : undefined;
}

/** The cells that the report in cell `at` wrote for this name, and which would run after it. */
function writtenBefore(cells: ICellModel[], at: number, name: string): ICellModel[] {
  let isAdjacent = true; // A cell gets a new id if it is pasted, or its notebook's format is old.
  return cells.slice(at + 1).filter((cell) => {
    const written = writtenOf(cell);
    isAdjacent &&= Boolean(written);
    return written?.name === name && (isAdjacent || written.from === cells[at].id);
  });
}

function place(notebook: INotebookModel, at: number, { name, texts }: CellOffer): CellOffer["outcome"] {
  const cells = [...notebook.cells];
  const marks = texts.map((text): Written => ({ from: cells[at].id, name, text }));
  const earlier = writtenBefore(cells, at, name);
  const isEdited = earlier.some((cell) => cell.sharedModel.getSource() !== writtenOf(cell)?.text);
  if (!isEdited && earlier.length === texts.length) {
    if (earlier.some((cell, n) => writtenOf(cell)?.text !== texts[n])) {
      earlier.forEach((cell, n) => rewrite(cell as ICodeCellModel, marks[n]));
    }
    return "updated";
  }
  // Below any earlier ones, so that a run from the top ends with the newest.
  const last = earlier.at(-1) ?? cells[at];
  const fresh = marks.map((mark) => ({ cell_type: "code", source: mark.text, metadata: { trusted: true, [KEY]: mark } }));
  notebook.sharedModel.insertCells(cells.indexOf(last) + 1, fresh);
  for (const cell of earlier.toReversed()) {
    if (isEdited) cell.deleteMetadata(KEY); // It is the user's now.
    else notebook.sharedModel.deleteCell(cells.indexOf(cell));
  }
  if (!earlier.length) return "inserted";
  return isEdited ? "kept" : "updated";
}

function rewrite(cell: ICodeCellModel, mark: Written): void {
  cell.sharedModel.setSource(mark.text);
  cell.clearExecution(); // Its output is for the old text.
  cell.setMetadata(KEY, mark);
}

export const newCells: JupyterFrontEndPlugin<void> = {
  id: "stanmagic:new-cells",
  description: "Inserts the cells that a report's buttons write, or updates those that they wrote.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_app, notebooks: INotebookTracker) => {
    document.addEventListener(INSERT_CELLS, (event) => {
      const source = event.target as Node;
      const notebook = notebooks.find((panel) => panel.node.contains(source))?.content;
      const at = notebook?.widgets.findIndex((cell) => cell.node.contains(source)) ?? -1;
      const offer = (event as CustomEvent<CellOffer>).detail;
      if (notebook?.model && at >= 0) offer.outcome = place(notebook.model, at, offer);
    });
  },
};

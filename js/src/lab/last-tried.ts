// Keeps the picture of the priors last tried among a cell's outputs. The kernel updates that output
// too, but Jupyter forgets where it is once the page reloads or the cell moves.
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { ICodeCellModel } from "@jupyterlab/cells";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";

import { KEEP_PICTURE, type TriedPicture } from "../events";
import { SAVED, SVG } from "./saved-output";

function keep({ model }: NotebookPanel, { savedClass, data }: TriedPicture): void {
  for (const cell of model?.cells ?? []) {
    if (cell.type !== "code") continue;
    const { outputs } = cell as ICodeCellModel;
    for (let at = 0; at < outputs.length; at++) {
      const old = outputs.get(at).data;
      const isOurs = (old[SAVED] as { triedIn?: string } | undefined)?.triedIn === savedClass;
      if (isOurs && old[SVG] !== data[SVG]) outputs.set(at, { output_type: "display_data", data, metadata: {} });
    }
  }
}

export const lastTried: JupyterFrontEndPlugin<void> = {
  id: "stanmagic:last-tried",
  description: "Keeps the picture of the priors last tried in the saved notebook.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_app, notebooks: INotebookTracker) => {
    document.addEventListener(KEEP_PICTURE, (event) => {
      const picture = (event as CustomEvent<TriedPicture>).detail;
      notebooks.forEach((panel) => {
        if (panel.sessionContext.session?.kernel?.id === picture.kernel) keep(panel, picture);
      });
    });
  },
};

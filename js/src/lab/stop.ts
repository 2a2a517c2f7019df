// Tells the reports of Jupyter's Stop. A kernel ignores it while no cell runs, as during a slider's fit.
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { INotebookTracker } from "@jupyterlab/notebook";

import { STOPPED } from "../events";

export const stop: JupyterFrontEndPlugin<void> = {
  id: "stanmagic:stop",
  description: "Has Stop end the fits that a report's sliders and buttons began.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => {
    app.commands.commandExecuted.connect((_, { id, result }) => {
      if (id !== "notebook:interrupt-kernel" && id !== "kernelmenu:interrupt") return;
      const panel = notebooks.find((each) => each === app.shell.currentWidget);
      const kernel = panel?.sessionContext.session?.kernel;
      const tell = () => kernel && document.dispatchEvent(new CustomEvent(STOPPED, { detail: kernel.id }));
      void result.then(tell, tell); // Any sooner, and the interrupt could cut off the reports' own message.
    });
  },
};

// Warns when a cell runs while a Stan file that it uses has unsaved edits. Stan reads only the disk.
import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { DocumentWidget } from "@jupyterlab/docregistry";
import { NotebookActions } from "@jupyterlab/notebook";

const READS_FILES = /%stan(?:f|_sample|_sbc|_hmc)?\b|\b(?:Model|from_file|sample|sbc)\(/;

export function warnOfUnsavedFiles(app: JupyterFrontEnd): void {
  const showing = new Map<string, string>(); // Each file's notice, so that Run All gives one.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    if (!READS_FILES.test(cell.model.sharedModel.source)) return;
    const files = [...app.shell.widgets("main")].flatMap((widget) =>
      widget instanceof DocumentWidget && !widget.context.path.endsWith(".ipynb") ? [widget.context] : [],
    );
    // One file may include another, so the open ones are searched as well as the cells.
    const lines = [
      ...notebook.widgets.map(({ model }) => model.sharedModel.source),
      ...files.map(({ model }) => model.toString()),
    ].flatMap((text) => text.match(/(?:#include|%stanf|from_file).*/g) ?? []);
    for (const { path, model } of files) {
      const name = PathExt.basename(path);
      if (!model.dirty || !lines.some((line) => names(line, name))) continue;
      Notification.dismiss(showing.get(path) ?? path);
      const message = `${name} has unsaved edits, which Stan cannot see. Save it, and run the cell again.`;
      showing.set(path, Notification.warning(message, { autoClose: 15_000 }));
    }
  });
}

/** Whether the line has this file's name, and not just a longer one that holds it. */
function names(line: string, name: string): boolean {
  const escaped = name.replace(/[^\w ]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
  return new RegExp(`(?<![\\w.-])${escaped}(?![\\w.-])`, "u").test(line);
}

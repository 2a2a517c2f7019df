import type { EditorState } from "@codemirror/state";
import { Dialog, InputDialog, showDialog, showErrorMessage } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { type Contents, ServerConnection } from "@jupyterlab/services";

import { programIn } from "./program";
import { tell } from "./rewrite";
import { askUpgrader } from "./upgrader";

/** Like --save, it writes current Stan, so that other tools can read the file. */
export async function saveCell(
  state: EditorState,
  notebookPath: string,
  contents: Contents.IManager,
): Promise<void> {
  const program = programIn(state);
  const { value } = await InputDialog.getText({
    title: "Save cell as .stan",
    label: "File name, in the notebook's folder",
    text: `${/%%stan\s+(\w+)/.exec(program.magic)?.[1] ?? "model"}.stan`,
    okLabel: "Save",
  });
  if (!value?.trim()) return;
  const name = `${value.trim().replace(/\.stan$/, "")}.stan`;
  const path = contents.resolvePath(PathExt.dirname(notebookPath), name);
  try {
    if ((await exists(path, contents)) && !(await mayReplace(path))) return;
    const upgraded = await askUpgrader(program);
    const content = `${(upgraded ?? program).code.trimEnd()}\n`;
    await contents.save(path, { type: "file", format: "text", content });
    tell(`Saved ${path}${upgraded?.changes.length ? ", with its old syntax upgraded" : ""}.`);
  } catch (error) {
    const isMissing = error instanceof ServerConnection.ResponseError && error.response.status === 404;
    const advice =
      `There is no folder called ${PathExt.dirname(name) || PathExt.dirname(path)}. Make it in the file browser first, ` +
      `or save as ${PathExt.basename(name)}, beside the notebook.`;
    await showErrorMessage(`Cannot save ${path}`, isMissing ? advice : (error as Error));
  }
}

/** Letter case is ignored, as it is by the file systems of most laptops. */
async function exists(path: string, contents: Contents.IManager): Promise<boolean> {
  const siblings: Contents.IModel[] = (await contents.get(PathExt.dirname(path))).content;
  return siblings.some(({ name }) => name.toLowerCase() === PathExt.basename(path).toLowerCase());
}

async function mayReplace(path: string): Promise<boolean> {
  const { button } = await showDialog({
    title: "Replace the file?",
    body: `${path} already exists.`,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: "Replace" })],
    defaultButton: 0,
  });
  return button.accept;
}

// Format and Upgrade: the two commands that replace a program's text.
import type { EditorView } from "@codemirror/view";
import { Notification } from "@jupyterlab/apputils";

import { compiler, includesOf } from "./compiler";
import { asides, programIn } from "./program";
import { isCell, modelOf } from "./switch";
import { askUpgrader, UNREACHABLE } from "./upgrader";

export function tell(message: string): void {
  Notification.info(message, { autoClose: 8000 });
}

export async function upgrade(view: EditorView): Promise<void> {
  const program = programIn(view.state);
  const upgraded = await askUpgrader(program);
  if (!upgraded) return tell(`Not upgraded. ${UNREACHABLE}`);
  if (upgraded.refusal) return tell(`Not upgraded: ${upgraded.refusal.reason}`);
  if (upgraded.changes.length === 0) return tell("There is no old syntax here to upgrade.");
  replace(view, program.code, upgraded.code);
}

export async function format(view: EditorView): Promise<void> {
  const program = programIn(view.state);
  const { result } = await compiler.run(program, ["auto-format"]);
  if (result === undefined) {
    if ((await askUpgrader(program))?.changes.length) {
      return tell("Not formatted: upgrade the old syntax first.");
    }
    const reason = includesOf(program.code).length
      ? "the compiler needs the included files, which the editor cannot see."
      : "mend the underlined error first.";
    return tell(`Not formatted: ${reason}`);
  }
  if (losesWords(program.code, result)) {
    return tell(
      "Not formatted: the compiler would drop a comment. Put comments between statements.",
    );
  }
  const tidy = result.replace(/[ \t]+$/gm, "");
  replace(view, program.code, isCell(view.state) ? tidy.trimEnd() : tidy);
}

function losesWords(before: string, after: string): boolean {
  const words = (code: string) =>
    asides(code)
      .join(" ")
      .match(/[\p{L}\p{N}]+/gu) ?? [];
  const counts = new Map<string, number>();
  for (const word of words(before)) counts.set(word, (counts.get(word) ?? 0) + 1);
  for (const word of words(after)) counts.set(word, (counts.get(word) ?? 0) - 1);
  return [...counts.values()].some((count) => count > 0);
}

/** As one step to undo, and only if the program is still the one that was sent off. */
export function replace(view: EditorView, old: string, insert: string): void {
  const { code, start } = programIn(view.state);
  if (view.state.readOnly) return tell("Nothing was changed: this text is read-only.");
  if (code !== old) return tell("Nothing was changed: the text was edited meanwhile. Try again.");
  if (insert === old) return;
  const cursor = view.state.selection.main.head;
  const anchor = cursor <= start ? cursor : start + samePlace(old.slice(0, cursor - start), insert);
  const { undoManager } = modelOf(view.state).sharedModel as {
    undoManager?: { stopCapturing(): void };
  };
  undoManager?.stopCapturing();
  view.dispatch({
    changes: { from: start, to: start + old.length, insert },
    selection: { anchor },
  });
  undoManager?.stopCapturing();
}

/** The place in `text` that has as many visible characters before it as there are in `before`. */
function samePlace(before: string, text: string): number {
  const count = before.replace(/\s/g, "").length;
  const last = [...text.matchAll(/\S/g)].slice(0, count).at(-1);
  return last ? last.index + 1 : 0;
}

// Turns Stan support on and off in an editor, as its first line or its file's name changes.
import {
  Compartment,
  type EditorState,
  type Extension,
  Facet,
  StateEffect,
  type Text,
  Transaction,
} from "@codemirror/state";
import { type EditorView, ViewPlugin, type ViewUpdate } from "@codemirror/view";
import type { CodeEditor } from "@jupyterlab/codeeditor";

export const MIME = "text/x-stan";
export const MAGIC = /^\s*%%stan(?!\S)/;
export const settings = { pedantic: false, buildAhead: false }; // Until the user's are read.
export const settingsChanged = StateEffect.define<null>();
/** Texts that this user's own edit made. Noted here, as a paste can be what makes a cell Stan. */
export const typedTexts = new WeakSet<Text>();

const editorModel = Facet.define<CodeEditor.IModel>();
const support = new Compartment();
const stanViews = new Set<EditorView>();

export const modelOf = (state: EditorState) => state.facet(editorModel)[0];
export const isCell = (state: EditorState) => "cell_type" in modelOf(state).sharedModel;

/** A cell's %%stan line. As in IPython, blank lines may come before it. */
export function magicLine({ doc }: EditorState) {
  let line = doc.line(1);
  while (line.number < doc.lines && !line.text.trim()) line = doc.line(line.number + 1);
  return MAGIC.test(line.text) ? line : undefined;
}

export function isStan(state: EditorState): boolean {
  const { sharedModel, mimeType } = modelOf(state);
  if (!("cell_type" in sharedModel)) return mimeType === MIME;
  return sharedModel.cell_type === "code" && magicLine(state) !== undefined;
}

export function changeSettings(chosen: typeof settings): void {
  Object.assign(settings, chosen);
  for (const view of stanViews) view.dispatch({ effects: settingsChanged.of(null) });
}

// JupyterLab runs a key's command up to 10 ms after the key. Timers keep their order, however busy.
const AFTER_KEY_MS = 50;

function isMarkedAsTyped({ transactions }: ViewUpdate): boolean {
  return transactions.some((each) => each.docChanged && each.annotation(Transaction.userEvent));
}

class Switch {
  private destroyed = false;
  /** Undo and Ctrl+/ are not marked as the user's, so they are known by their keys. */
  private recentKeys = 0;

  constructor(private readonly view: EditorView) {
    this.follow();
  }

  update(update: ViewUpdate): void {
    if (update.docChanged && (this.recentKeys || isMarkedAsTyped(update)))
      typedTexts.add(update.state.doc);
    if (update.transactions.length) this.follow();
  }

  noteKey(): void {
    this.recentKeys++;
    setTimeout(() => this.recentKeys--, AFTER_KEY_MS);
  }

  destroy(): void {
    this.destroyed = true;
    stanViews.delete(this.view);
  }

  private follow(): void {
    if (this.isOutOfStep())
      void import("./support").then(({ stanSupport }) => this.flip(stanSupport));
  }

  private flip(stanSupport: Extension): void {
    if (this.destroyed || !this.isOutOfStep()) return;
    const wasOn = stanViews.delete(this.view);
    if (!wasOn) stanViews.add(this.view);
    this.view.dispatch({ effects: support.reconfigure(wasOn ? [] : stanSupport) });
  }

  private isOutOfStep(): boolean {
    return isStan(this.view.state) !== stanViews.has(this.view);
  }
}

const switchPlugin = ViewPlugin.fromClass(Switch, {
  eventObservers: {
    keydown() {
      this.noteKey();
    },
  },
});

export function stanSwitch(model: CodeEditor.IModel): Extension {
  return [editorModel.of(model), support.of([]), switchPlugin];
}

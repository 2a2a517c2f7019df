// The part that every page loads. All else waits behind `import()` for the first Stan editor.
import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import { ISettingRegistry } from "@jupyterlab/settingregistry";

import { addCommands } from "./commands";
import { changeSettings, MIME, stanSwitch } from "./switch";
import { warnOfUnsavedFiles } from "./unsaved";

const FILE_ENDINGS = ["stan", "stanfunctions"];

export const editor: JupyterFrontEndPlugin<void> = {
  id: "stanmagic:editor",
  description: "Highlights, checks, completes and formats Stan in cells and files.",
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  optional: [ISettingRegistry, ICommandPalette],
  activate: (
    app: JupyterFrontEnd,
    extensions: IEditorExtensionRegistry,
    languages: IEditorLanguageRegistry,
    settings: ISettingRegistry | null,
    palette: ICommandPalette | null,
  ) => {
    extensions.addExtension({
      name: editor.id,
      factory: ({ model }) => EditorExtensionRegistry.createImmutableExtension(stanSwitch(model)),
    });
    for (const command of addCommands(app)) palette?.addItem({ command, category: "Stan" });
    warnOfUnsavedFiles(app);
    void settings?.load(editor.id).then(followSettings);
    // Not later: a file type added just as Notebook 7 opens its document leaves the page blank.
    app.docRegistry.addFileType({
      name: "stan",
      displayName: "Stan",
      mimeTypes: [MIME],
      extensions: FILE_ENDINGS.map((ending) => `.${ending}`),
    });
    // Whoever registers the language second gets an exception, so other extensions go first.
    void app.started.then(() => addLanguage(languages));
  },
};

function followSettings(settings: ISettingRegistry.ISettings): void {
  const apply = () => {
    const { pedantic, buildAhead } = settings.composite;
    changeSettings({ pedantic: pedantic === true, buildAhead: buildAhead === true });
  };
  settings.changed.connect(apply);
  apply();
}

function addLanguage(languages: IEditorLanguageRegistry): void {
  if (languages.findByName("stan")) return;
  languages.addLanguage({
    name: "stan",
    displayName: "Stan",
    mime: MIME,
    extensions: FILE_ENDINGS,
    load: async () => (await import("./language")).stan,
  });
}

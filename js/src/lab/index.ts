import type { JupyterFrontEndPlugin } from "@jupyterlab/application";

import { editor } from "./editor/plugin";
import { lastTried } from "./last-tried";
import { liveOutput } from "./live-output";
import { magicCompletion } from "./magic-completion";
import { newCells } from "./new-cells";
import { progress } from "./progress";
import { savedOutput } from "./saved-output";
import { stop } from "./stop";

const plugins: JupyterFrontEndPlugin<unknown>[] = [
  savedOutput,
  liveOutput,
  progress,
  magicCompletion,
  newCells,
  lastTried,
  stop,
  editor,
];

export default plugins;

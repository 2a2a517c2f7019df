// Shows the saved form of a report. src/stanmagic/notebook/outputs.py writes it.
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { type IRenderMime, IRenderMimeRegistry, RenderedHTML } from "@jupyterlab/rendermime";

import { h } from "../widgets/dom";
import { enrich } from "../widgets/enrich";
import { OVERFLOW_STYLE, watchOverflow } from "./overflow";

export const SAVED = "application/vnd.stanmagic.saved+json";
export const SVG = "image/svg+xml";
// In a narrower pane a picture scrolls, since its numbers would be too small to read.
const SMALLEST_SCALE = 0.8;
// A diagram is saved in a grey that suits any page. Here the theme is known.
const STYLE = `
  .jp-RenderedHTMLCommon > img.stanmagic-still { min-width: 620px; margin-bottom: 0 }
  .jp-RenderedHTMLCommon img.stanmagic-diagram { margin-bottom: 0; filter: brightness(0.3) }
  [data-jp-theme-light="false"] .jp-RenderedHTMLCommon img.stanmagic-diagram { filter: brightness(1.8) }
  .jp-RenderedHTMLCommon > .stanmagic-folded { margin: 0; text-align: left; summary { cursor: pointer } }
`;

type DiagramState = "open" | "folded";

function asDiagram(picture: HTMLImageElement, state: DiagramState): HTMLElement {
  picture.className = "stanmagic-diagram";
  picture.onload = () => (picture.style.minWidth = `${SMALLEST_SCALE * picture.naturalWidth}px`);
  if (state === "open") return picture;
  return h("details", { className: "stanmagic-folded" }, h("summary", {}, "Diagram"), picture);
}

class SavedOutput extends RenderedHTML {
  private readonly watcher = watchOverflow(this.node);

  dispose(): void {
    this.watcher.disconnect();
    super.dispose();
  }

  async render(model: IRenderMime.IMimeModel): Promise<void> {
    if (SVG in model.data) {
      // Jupyter shows no untrusted SVG. As an image's source it can run nothing and fetch nothing.
      const src = `data:${SVG},${encodeURIComponent(String(model.data[SVG]))}`;
      const { alt, diagram } = model.data[SAVED] as { alt?: string; diagram?: DiagramState };
      const picture = h("img", { className: "stanmagic-still", src, alt });
      this.node.append(diagram ? asDiagram(picture, diagram) : picture);
    } else {
      await super.render(model); // Which sanitises what is not trusted.
      enrich(this.node);
    }
  }
}

export const savedOutput: JupyterFrontEndPlugin<void> = {
  id: "stanmagic:saved-output",
  description: "Shows a saved stanmagic report, with its pictures even if it is not trusted.",
  autoStart: true,
  requires: [IRenderMimeRegistry],
  activate: (_app, registry: IRenderMimeRegistry) => {
    document.head.append(h("style", {}, STYLE, OVERFLOW_STYLE));
    const createRenderer = (options: IRenderMime.IRendererOptions) =>
      new SavedOutput({ ...options, mimeType: "text/html" });
    registry.addFactory({ safe: true, mimeTypes: [SAVED], createRenderer }, -100);
  },
};

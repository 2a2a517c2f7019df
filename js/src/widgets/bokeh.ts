// BokehJS, kept apart from any `window.Bokeh` that the user's own plots have loaded.
import type { BokehDocument, Plot } from "./messages";
import { type Change, changes } from "./patch";

interface Document {
  all_models: Set<{ name: string | null; visible: boolean }>;
  apply_json_patch(patch: { events: Change[] }): void;
}

interface Views {
  roots: { model: { document: Document }; ready: Promise<void>; remove(): void }[];
  all_views(): Iterable<{ ready: Promise<void> }>;
}

export interface Bokeh {
  documents: Document[];
  embed: { embed_item(item: unknown, target: HTMLElement): Promise<Views> };
}

export interface Drawing {
  readonly element: HTMLElement;
  /** Gives nothing, and changes nothing, unless `plot` differs only in its numbers. */
  moveTo(plot: Plot): Promise<unknown> | undefined;
  show(label: string, visible: boolean): void;
  remove(): void;
}

const TOOLBAR_WIDTH = 44;
const LARGEST_SQUARE = 300;

export function evaluate(source: string): Bokeh {
  const holder = {} as { Bokeh: Bokeh };
  new Function(source).call(holder);
  return holder.Bokeh;
}

/** Evaluates each version once a page, though every widget has its own copy of this module. */
export function shared(version: string, source: () => Promise<string>): Promise<Bokeh> {
  const page = globalThis as unknown as Record<symbol, Promise<Bokeh> | undefined>;
  const key = Symbol.for(`stanmagic.bokeh.${version}`);
  return (page[key] ??= source().then(evaluate, (error: unknown) => {
    page[key] = undefined;
    throw error;
  }));
}

export async function draw(
  bokeh: Bokeh,
  plot: Plot,
  ink: string,
  target: HTMLElement,
): Promise<Drawing> {
  const doc = fitted(plot, ink, target);
  const item = { doc, root_id: doc.roots[0].id, version: doc.version };
  const views = await bokeh.embed.embed_item(item, target);
  const [view] = views.roots;
  await view.ready;
  const { document } = view.model;
  const show = (label: string, visible: boolean) => {
    for (const model of document.all_models) if (model.name === label) model.visible = visible;
  };
  return {
    element: target,
    show,
    moveTo(next) {
      const events = changes(doc, fitted(next, ink, target));
      if (!events) return;
      document.apply_json_patch({ events });
      for (const { label } of next.legend) show(label, true);
      return Promise.all([...views.all_views()].map(({ ready }) => ready));
    },
    remove() {
      view.remove();
      bokeh.documents.splice(bokeh.documents.indexOf(document), 1);
    },
  };
}

/** The widest layout that has room. Its text is cut to fit it, so it may stretch but never shrink. */
function arranged(plot: Plot, room: number): { doc: BokehDocument; stretch: number } {
  const doc = structuredClone(plot.document);
  const narrower = plot.narrower.find(({ width }) => width <= room) ?? plot.narrower.at(-1);
  const chosen = plot.width <= room ? undefined : narrower;
  const { children } = doc.roots[0].attributes;
  chosen?.figures.forEach(({ row, column, parts }, at) => {
    const [figure] = children[at];
    Object.assign(figure.attributes, parts);
    children[at] = [figure, row, column];
  });
  const { width, framesWidth } = chosen ?? plot;
  return { doc, stretch: Math.max(1, 1 + (room - width) / framesWidth) };
}

/** The plot's document, in the page's text colour and stretched to the target's width. */
function fitted(plot: Plot, ink: string, target: HTMLElement): BokehDocument {
  const { doc, stretch } = arranged(plot, target.clientWidth - TOOLBAR_WIDTH);
  const colour = getComputedStyle(target).color;
  return JSON.parse(JSON.stringify(doc), (key, value: unknown) => {
    if (key.endsWith("_color") && value === ink) return colour;
    if (key !== "frame_width" && !(plot.square && key === "frame_height")) return value;
    const size = Math.floor((value as number) * stretch);
    return plot.square ? Math.min(size, LARGEST_SQUARE) : size;
  });
}

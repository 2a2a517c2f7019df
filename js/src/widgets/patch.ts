// Moves a drawn plot to new numbers, which is far quicker than drawing another and never blinks.
import type { BokehDocument } from "./messages";

export interface Change {
  kind: "ModelChanged";
  model: { id: string };
  attr: string;
  new: unknown;
}

type Json = Record<string, unknown>;

/** By kind of model, what may differ, and the attributes that take its value. */
const MOVABLE: Record<string, Record<string, string[]> | undefined> = {
  ColumnDataSource: { data: ["data"] },
  GlyphRenderer: { name: ["name"] },
  Range1d: { start: ["start", "reset_start"], end: ["end", "reset_end"] },
  BasicTicker: { desired_num_ticks: ["desired_num_ticks"] },
};

/** What turns the drawn document into the wanted one, or nothing if they differ in anything else. */
export function changes(drawn: BokehDocument, wanted: BokehDocument): Change[] | undefined {
  const list: Change[] = [];
  const drawnIds = new Map<unknown, unknown>();

  function modelsMatch(old: Json, next: Json): boolean {
    drawnIds.set(next.id, old.id);
    const kept = { ...(next.attributes as Json) };
    for (const [name, targets] of Object.entries(MOVABLE[old.name as string] ?? {})) {
      const model = { id: old.id as string };
      for (const attr of targets) list.push({ kind: "ModelChanged", model, attr, new: kept[name] });
      kept[name] = (old.attributes as Json)[name];
    }
    return old.name === next.name && match(old.attributes, kept);
  }

  function match(old: unknown, next: unknown): boolean {
    if (old === next) return true;
    if (!isJson(old) || !isJson(next)) return false;
    if (old.type === "object" && next.type === "object") return modelsMatch(old, next);
    const keys = Object.keys(old);
    const matchAt = (key: string) =>
      key === "id" ? old.id === drawnIds.get(next.id) : match(old[key], next[key]);
    return keys.length === Object.keys(next).length && keys.every(matchAt);
  }

  return match(drawn.roots, wanted.roots) ? list : undefined;
}

function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null;
}

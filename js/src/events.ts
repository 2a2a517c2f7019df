// What passes between a widget and our extension, which share only the page.

/** From a widget's button. Its detail is a `CellOffer`. */
export const INSERT_CELLS = "stanmagic:insert-cells";

export interface CellOffer {
  /** What the cells call the new fit. */
  name: string;
  texts: string[];
  /** The extension sets this. It is "kept" if they went below earlier ones that the user edited. */
  outcome?: "inserted" | "updated" | "kept";
}

/** From a widget, on the document. Its detail is a `TriedPicture`. */
export const KEEP_PICTURE = "stanmagic:keep-picture";

export interface TriedPicture {
  kernel?: string;
  savedClass: string;
  data: Record<string, string | Record<string, string>>;
}

/** From the extension, on the document. Its detail is the id of the kernel that was interrupted. */
export const STOPPED = "stanmagic:stopped";

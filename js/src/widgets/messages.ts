// What Python sends. src/stanmagic/reports/report.py writes it.

export interface Content {
  title: string;
  header: string;
  /** The colour in a plot that stands for the page's text colour. */
  ink: string;
  tabs: Tab[];
  elements: string[];
  picked: string[];
  mostPicked: number;
  answers: Answer[];
}

export interface Tab {
  title: string;
  html: string;
  table: Table | null;
  views: View[];
}

export interface View {
  title: string;
  picked: boolean;
  options: Option[];
  /** Null unless the kernel draws it in stages. */
  sliders: Slider[] | null;
}

export interface Slider {
  group: number;
  heading: string;
  label: string;
  value: number;
  low: number;
  high: number;
  is_log: boolean;
}

export interface Option {
  label: string;
  choices: string[];
  /** For a checkbox, the choice that ticks it. */
  checked: number | null;
}

export interface Request {
  view: string;
  choices: number[];
  elements: string[];
  numbers?: number[];
  action?: string;
}

export interface Answer {
  request: Request;
  plot?: Plot;
  why?: string;
  warning?: string;
  /** For each row of sliders, by its group. */
  captions?: Record<number, string>;
  cells?: NewCells;
  /** It was stopped, or failed in a way that may not happen twice. */
  mayRetry?: boolean;
  /** What the kernel is still doing. Another answer follows, and `next` is made for it. */
  waiting?: string;
  next?: Promise<Answer>;
}

export interface NewCells {
  fit_name: string;
  texts: string[];
  note: string;
}

/** A plot's figures, laid out for a narrower page. */
export interface Arrangement {
  width: number;
  framesWidth: number;
  figures: { row: number; column: number; parts: object }[];
}

/** Bokeh's JSON, as far as we change it. */
export interface BokehDocument {
  version: string;
  roots: { id: string; attributes: { children: [{ attributes: object }, number, number][] } }[];
}

export interface Plot {
  title: string;
  hint: string;
  notes: string[];
  legend: { label: string; colour: string; alpha: number }[];
  width: number;
  framesWidth: number;
  square: boolean;
  document: BokehDocument;
  /** From the widest to the narrowest. */
  narrower: Arrangement[];
}

export interface Table {
  columns: string[];
  rows: Row[];
  note: string;
  brief: boolean;
}

export interface Row {
  name: string;
  cells: string[];
  /** Heights of a density, as the letters a to z. */
  shape: string;
  flagged: boolean;
}

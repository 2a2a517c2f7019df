// The sliders above a plot. Each has a box too, for an exact number or one beyond its reach.
import { button, h } from "./dom";
import type { Answer, Slider } from "./messages";

const STEPS = 200;
// A held arrow key changes the value many times.
const KEY_PAUSE_MS = 150;

export class Sliders {
  readonly element = h("div", { className: "sm-sliders" });
  readonly numbers: number[];
  private readonly shows: ((value: number) => void)[] = [];
  private readonly captions = new Map<number, HTMLElement>();
  private timer = 0;

  constructor(
    sliders: Slider[],
    tried: number[] | undefined,
    private readonly changed: () => void,
    ...extra: HTMLElement[]
  ) {
    this.numbers = sliders.map((each, at) => tried?.[at] ?? each.value);
    const rows = new Map<number, HTMLElement>();
    sliders.forEach((slider, at) => {
      const row = rows.get(slider.group) ?? h("div", { role: "group", ariaLabel: slider.heading }, h("code", {}, slider.heading));
      rows.set(slider.group, row);
      row.append(this.control(slider, at));
    });
    for (const [group, row] of rows) this.captions.set(group, row.appendChild(h("div", { className: "sm-quiet" })));
    const reset = () => {
      sliders.forEach(({ value }, at) => this.shows[at]((this.numbers[at] = value)));
      changed();
    };
    const bar = h("div", { className: "sm-bar" }, button("sm-link", reset, "Back to my own priors"), ...extra);
    if (sliders.length) this.element.append(h("div", { className: "sm-priors" }, ...rows.values()), bar);
  }

  /** Puts the answer's captions beside their rows, unless a slider has moved since. */
  async caption(awaited: Promise<Answer>): Promise<void> {
    this.clearCaptions();
    const { request, captions } = await awaited;
    if (String(request.numbers) !== String(this.numbers)) return;
    for (const [group, place] of this.captions) place.textContent = captions?.[group] ?? "";
  }

  private clearCaptions(): void {
    for (const place of this.captions.values()) place.textContent = "";
  }

  private control(slider: Slider, at: number): HTMLElement {
    const name = `${slider.label} of ${slider.heading}`;
    const range = h("input", { type: "range", min: "0", max: String(STEPS), ariaLabel: name });
    const box = h("input", { type: "number", step: "any", ariaLabel: `${name}, as a number` });
    const widen = () => box.style.setProperty("--sm-digits", String(box.value.length));
    const write = (value: number) => {
      range.ariaValueText = box.value = String(value);
      widen();
    };
    const show = (value: number) => {
      range.value = String(Math.round(STEPS * shareOf(slider, value)));
      write(value);
    };
    const set = (value: number, pause: number) => {
      window.clearTimeout(this.timer);
      this.numbers[at] = value;
      this.timer = window.setTimeout(this.changed, pause);
    };
    let isKeyed = false;
    range.onkeydown = () => (isKeyed = true);
    range.onpointerdown = () => void (isKeyed = false);
    range.oninput = () => {
      write(valueAt(slider, range.valueAsNumber / STEPS));
      this.clearCaptions();
    };
    range.onchange = () => set(box.valueAsNumber, isKeyed ? KEY_PAUSE_MS : 0);
    box.oninput = widen;
    box.onchange = () => {
      if (Number.isFinite(box.valueAsNumber)) set(box.valueAsNumber, 0);
      show(this.numbers[at]);
    };
    show(this.numbers[at]);
    this.shows.push(show);
    return h("label", {}, h("span", {}, slider.label), range, box);
  }
}

function shareOf({ low, high, is_log }: Slider, value: number): number {
  return is_log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);
}

/** Rounded to about the size of one step. */
function valueAt(slider: Slider, share: number): number {
  const { low, high, is_log, value } = slider;
  if (Math.abs(share - shareOf(slider, value)) < 0.5 / STEPS) return value;
  if (is_log) return Number((low * (high / low) ** share).toPrecision(2));
  const unit = 10 ** Math.floor(Math.log10((high - low) / STEPS));
  return Number((Math.round((low + share * (high - low)) / unit) * unit).toPrecision(12));
}

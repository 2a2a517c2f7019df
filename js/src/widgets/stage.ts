// The place where one plot at a time is drawn, with its legend and its caption.
import type { Answers } from "./answers";
import { type Bokeh, draw, type Drawing } from "./bokeh";
import { button, h } from "./dom";
import type { KernelState } from "./kernel";
import type { Answer, Plot, Request } from "./messages";
import { stopButton } from "./stop-button";

const PATIENCE_MS = 1200;
const SETTLE_MS = 150;
const RESIZE_PIXELS = 20;
const OVERHANG_PIXELS = 8;
const WAITING: Record<KernelState, string> = {
  live: "The kernel is drawing this.",
  busy: "Waiting for the kernel, which is busy. It draws this once the running cells end.",
  unreachable: "Waiting for the kernel. The connection to it is lost, and Jupyter is trying again.",
  gone: "",
  unknown:
    "Waiting for the kernel to draw this. It answers once the running cells end. " +
    "If it was restarted, run this cell again.",
};

export class Stage {
  readonly element = h("div", { className: "sm-stage" });
  private readonly status = h("div", { className: "sm-status", role: "status" });
  private answer?: Promise<Answer>;
  private drawing?: Drawing;
  private kernel: KernelState = "unknown";
  private turn = 0;
  private drawnFor = { width: 0, colour: "" };
  private timer = 0;

  constructor(
    private readonly bokeh: Bokeh,
    private readonly ink: string,
    private readonly answers: Answers,
    private readonly retry: () => void,
    signal: AbortSignal,
  ) {
    const check = () => {
      window.clearTimeout(this.timer);
      this.timer = window.setTimeout(() => this.redrawIfStale(), SETTLE_MS);
    };
    const size = new ResizeObserver(check);
    const theme = new MutationObserver(check);
    size.observe(this.element);
    for (const node of [document.body, document.documentElement]) {
      theme.observe(node, { attributes: true });
    }
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", check, { signal });
    signal.addEventListener("abort", () => {
      size.disconnect();
      theme.disconnect();
      this.clear();
    });
  }

  follow(kernel: KernelState): void {
    this.kernel = kernel;
    if (this.status.textContent) this.status.firstChild?.replaceWith(WAITING[kernel]);
  }

  clear(): void {
    this.turn++;
    this.answer = undefined;
    this.replace();
  }

  /** A kernel hears our own Stop button only while it works in the background, as for a slider. */
  async show(answer: Promise<Answer>, canStop = false): Promise<void> {
    const turn = ++this.turn;
    this.answer = answer;
    this.element.ariaBusy = "true";
    this.status.textContent = "";
    this.element.querySelector(".sm-why")?.remove();
    this.element.prepend(this.status);
    const slow = window.setTimeout(() => {
      if (turn === this.turn) this.status.replaceChildren(WAITING[this.kernel], canStop ? stopButton(this.answers) : "");
    }, PATIENCE_MS);
    const { request, plot, why, warning, waiting, next, mayRetry } = await answer;
    window.clearTimeout(slow);
    if (turn !== this.turn) return;
    if (plot) await (this.move(plot, request) ?? this.present(plot, turn));
    else this.replace(h("div", { className: "sm-why" }, why ?? "", mayRetry ? button("sm-link", this.retry, "Try again") : null));
    if (turn !== this.turn) return;
    if (warning) this.element.prepend(h("div", { className: "sm-warning", role: "alert" }, warning));
    if (next) {
      this.element.prepend(h("div", { className: "sm-status", role: "status" }, waiting ?? "", stopButton(this.answers)));
      await next;
      if (turn === this.turn) await this.show(next);
      return;
    }
    if (plot && !this.drawing) return;
    this.element.ariaBusy = "false";
    this.element.style.minHeight = "";
  }

  /** A plot that follows sliders stays on the page, if only its numbers have changed. */
  private move(plot: Plot, request: Request): Promise<unknown> | undefined {
    const canvas = this.drawing?.element;
    const moving = request.numbers && this.drawing?.moveTo(plot);
    if (!canvas || !moving) return;
    for (const child of [...this.element.children]) if (child !== canvas) child.remove();
    this.caption(canvas, plot);
    this.pointOutOverhang(canvas);
    return moving;
  }

  private async present(plot: Plot, turn: number): Promise<void> {
    const canvas = h("div", { className: "sm-plot", role: "group", ariaLabel: `${plot.title} plot` });
    this.element.style.minHeight = `${this.element.offsetHeight}px`; // Or the page would jump.
    this.replace(canvas);
    this.caption(canvas, plot);
    this.drawnFor = this.surroundings();
    if (!this.drawnFor.width) return; // Out of sight. It is drawn when it gains a size.
    const drawing = await draw(this.bokeh, plot, this.ink, canvas).catch((error: unknown) => {
      // Bokeh pauses before it draws, and refuses a canvas that has left the page since.
      if (canvas.isConnected) throw error;
      if (turn === this.turn) this.drawnFor.width = 0; // So that it is drawn when it comes back.
    });
    if (!drawing) return;
    if (turn !== this.turn) return drawing.remove();
    this.drawing = drawing;
    this.pointOutOverhang(canvas);
  }

  private caption(canvas: HTMLElement, plot: Plot): void {
    canvas.before(h("div", { className: "sm-hint" }, plot.hint), this.legend(plot));
    canvas.after(h("div", { className: "sm-quiet" }, plot.notes.join(" ")));
  }

  private pointOutOverhang(canvas: HTMLElement): void {
    if (canvas.scrollWidth > canvas.clientWidth + OVERHANG_PIXELS) {
      // A Mac shows no scroll bar until it is used.
      canvas.before(h("div", { className: "sm-quiet" }, "Scroll sideways to see all of this plot."));
      canvas.tabIndex = 0;
    }
  }

  private legend(plot: Plot): HTMLElement {
    const entries = plot.legend.map(({ label, colour, alpha }) => {
      const swatch = h("span", { className: "sm-swatch" });
      swatch.style.background = colour;
      swatch.style.opacity = String(alpha);
      const toggle = () => {
        const visible = entry.ariaPressed !== "true";
        entry.ariaPressed = String(visible);
        this.drawing?.show(label, visible);
      };
      const entry = button("", toggle, swatch, label);
      return Object.assign(entry, { ariaPressed: "true", title: "Show or hide" });
    });
    return h("div", { className: "sm-legend" }, ...entries);
  }

  private replace(...children: HTMLElement[]): void {
    this.drawing?.remove();
    this.drawing = undefined;
    this.element.replaceChildren(...children);
  }

  private surroundings() {
    return { width: this.element.clientWidth, colour: getComputedStyle(this.element).color };
  }

  private redrawIfStale(): void {
    const { width, colour } = this.surroundings();
    const resized = Math.abs(width - this.drawnFor.width) > RESIZE_PIXELS;
    if (this.answer && width && (resized || colour !== this.drawnFor.colour)) {
      this.drawnFor = { width, colour };
      void this.show(this.answer);
    }
  }
}

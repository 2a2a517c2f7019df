// A report: a header, tabs, and in each tab HTML, a table or plots with their controls.
import { actionButton } from "./actions";
import type { Answers } from "./answers";
import type { Bokeh } from "./bokeh";
import { connectDiagram } from "./diagram";
import { button, h, keepingFocus } from "./dom";
import { enrich } from "./enrich";
import type { KernelState } from "./kernel";
import { keepKeys } from "./keyboard";
import type { Content, Option, Request, Tab, View } from "./messages";
import { Picker } from "./picker";
import css from "./report.css";
import { Sliders } from "./sliders";
import { Stage } from "./stage";
import { summaryTable } from "./table";
import { TabList } from "./tabs";

const GONE =
  "The kernel that made this report is gone. " +
  "Run the cell again to choose other variables or options.";

export class Report {
  readonly element = h("div", { className: "stanmagic-widget tex2jax_ignore mathjax_ignore" });
  private readonly panel = h("div", { className: "sm-panel" });
  private readonly controls = h("div", { className: "sm-controls" });
  private readonly notice = h("div", { className: "sm-status sm-kernel", role: "status" });
  private readonly stage: Stage;
  private readonly tabList: TabList;
  private readonly picker: Picker;
  private readonly bodies = new Map<Tab, HTMLElement>();
  private readonly views = new Map<Tab, View>();
  private readonly choices = new Map<View, number[]>();
  private readonly sliders = new Map<View, Sliders>();
  private tab: Tab;
  /** What a link asked for. It stands in for the picker and the options until the view changes. */
  private linked?: Request;

  constructor(
    private readonly content: Content,
    private readonly answers: Answers,
    bokeh: Bokeh,
    signal: AbortSignal,
    /** By view, where its sliders were left, if this report has been on a page before. */
    private readonly tried: Record<string, number[]> = {},
  ) {
    const { tabs } = content;
    this.tab = tabs[0];
    this.stage = new Stage(bokeh, content.ink, answers, () => this.plot(), signal);
    this.picker = new Picker(content.elements, content.picked, content.mostPicked, () => this.plot());
    const titles = tabs.map((tab) => tab.title);
    this.tabList = new TabList(content.title, titles, this.panel, (at) => this.open(tabs[at]));
    this.element.append(h("style", {}, css), h("div", { innerHTML: content.header }), this.notice);
    this.element.append(...(tabs.length > 1 ? [this.tabList.element] : []), this.panel);
    if (tabs.length === 1) this.panel.role = null;
    keepKeys(this.element, signal);
    this.panel.onclick = ({ target }) => {
      const link = (target as Element).closest<HTMLElement>("[data-link]")?.dataset.link;
      if (link) this.follow(JSON.parse(link));
    };
  }

  /** Call once the element is on the page. */
  open(tab = this.tab, linked?: Request): void {
    this.tab = tab;
    this.linked = linked;
    this.tabList.mark(this.content.tabs.indexOf(tab));
    this.stage.clear();
    const plots = tab.views.length ? [this.controls, this.stage.element] : [];
    this.panel.replaceChildren(this.body(tab), ...plots);
    if (tab.views.length) this.update();
  }

  followKernel(state: KernelState): void {
    // A lone plot asks nothing of its kernel, so it has nothing to say.
    const asks = this.content.tabs.length > 1;
    this.notice.textContent = state === "gone" && asks ? GONE : "";
    this.answers.follow(state);
    this.stage.follow(state);
  }

  private body(tab: Tab): HTMLElement {
    const body =
      this.bodies.get(tab) ??
      h("div", {}, enrich(h("div", { innerHTML: tab.html })), tab.table && summaryTable(tab.table));
    for (const place of this.answers.ask ? body.querySelectorAll<HTMLElement>("[data-action]:empty") : []) {
      const request = () => ({ view: "", choices: [], elements: [] });
      place.append(actionButton(place.dataset.action ?? "", this.answers, request));
    }
    const diagram = body.querySelector<HTMLElement>(".sm-diagram");
    if (diagram && !this.bodies.has(tab)) connectDiagram(diagram, Boolean(this.answers.ask));
    this.bodies.set(tab, body);
    return body;
  }

  private follow(link: Request): void {
    for (const tab of this.content.tabs) {
      const view = tab.views.find((each) => each.title === link.view);
      if (!view) continue;
      this.views.set(tab, view);
      const choices = view.options.map((_, at) => link.choices[at] ?? 0);
      this.open(tab, link.elements.length ? { ...link, choices } : undefined);
      this.panel.focus();
    }
  }

  private get view(): View {
    return this.views.get(this.tab) ?? this.tab.views[0];
  }

  private get request(): Request {
    const { view } = this;
    const choices = this.choices.get(view) ?? view.options.map(() => 0);
    this.choices.set(view, choices);
    return this.linked ?? { view: view.title, choices, elements: view.picked ? this.picker.picked : [] };
  }

  private plot(): void {
    const request = structuredClone({ ...this.request, numbers: this.slidersOf(this.view)?.numbers });
    const isEmpty = this.view.picked && !request.elements.length && this.content.elements.length;
    const none = Promise.resolve({ request, why: "Choose a variable to plot." });
    const answer = isEmpty ? none : this.answers.get(request);
    void this.slidersOf(this.view)?.caption(answer);
    void this.stage.show(answer, Boolean(request.numbers));
  }

  private update(): void {
    const options = this.view.options.map((option, at) => this.control(option, at));
    const bar = h("div", { className: "sm-bar" }, this.switcher(), ...options);
    const sliders = this.slidersOf(this.view)?.element ?? "";
    keepingFocus(this.controls, () => this.controls.replaceChildren(bar, this.subject(), sliders));
    this.plot();
  }

  /** A saved page has none, as nothing could follow them. */
  private slidersOf(view: View): Sliders | undefined {
    if (!view.sliders || !this.answers.ask) return undefined;
    const request = () => ({ view: view.title, choices: [], elements: [], numbers: [...sliders.numbers] });
    const changed = () => this.view === view && this.plot();
    const write = () => actionButton("Write these into a new cell", this.answers, request);
    const sliders: Sliders = this.sliders.get(view) ?? new Sliders(view.sliders, this.tried[view.title], changed, write());
    this.sliders.set(view, sliders);
    return sliders;
  }

  private switcher(): HTMLElement | false {
    const buttons = this.tab.views.map((view) => {
      const choose = () => {
        this.views.set(this.tab, view);
        this.linked = undefined;
        this.update();
      };
      return Object.assign(button("", choose, view.title), { ariaPressed: String(view === this.view) });
    });
    const group = { className: "sm-switcher", role: "group", ariaLabel: "Plot" };
    return buttons.length > 1 && h("div", group, ...buttons);
  }

  private subject(): HTMLElement | string {
    if (this.linked) {
      const back = () => {
        this.linked = undefined;
        this.update();
      };
      const showing = h("span", {}, "Showing ", h("b", {}, this.linked.elements.join(", ")));
      return h("div", { className: "sm-bar" }, showing, button("sm-link", back, "Back to the chosen variables"));
    }
    return this.view.picked && this.answers.ask ? this.picker.element : "";
  }

  private control({ label, choices, checked }: Option, at: number): HTMLElement {
    const current = this.request.choices[at];
    const set = (choice: number) => {
      this.request.choices[at] = choice;
      this.plot();
    };
    if (checked !== null) {
      const box = h("input", { type: "checkbox", checked: current === checked });
      box.onchange = () => set(box.checked ? checked : 1 - checked);
      return h("label", {}, box, label);
    }
    const list = h("select", { ariaLabel: label }, ...choices.map((text) => h("option", {}, text)));
    list.selectedIndex = current;
    list.onchange = () => set(list.selectedIndex);
    return h("label", {}, label, list);
  }
}

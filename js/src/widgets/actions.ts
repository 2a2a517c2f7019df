// A button that has the kernel write cells, and hands them to the notebook.
import { type CellOffer, INSERT_CELLS } from "../events";
import type { Answers } from "./answers";
import { button, h } from "./dom";
import type { NewCells, Request } from "./messages";
import { stopButton } from "./stop-button";

export function actionButton(words: string, answers: Answers, request: () => Request): HTMLElement {
  const status = h("div", { role: "status" });
  const press = async () => {
    if (control.ariaDisabled === "true") return;
    control.ariaDisabled = "true";
    status.replaceChildren("Waiting for the kernel.");
    const stop = stopButton(answers);
    let answer = await answers.get({ ...request(), action: words });
    while (answer.next) {
      if (!stop.isConnected) control.after(stop);
      status.replaceChildren(answer.waiting ?? "");
      answer = await answer.next;
    }
    if (stop.matches(":focus")) control.focus();
    stop.remove();
    control.ariaDisabled = "false";
    status.replaceChildren(...(answer.cells ? handOver(control, answer.cells) : [answer.why ?? ""]));
  };
  const control = button("sm-link", () => void press(), words);
  return h("div", { className: "sm-action" }, control, status);
}

/** Without our extension, as in VS Code or Colab, the cells are shown to be copied. */
function handOver(source: HTMLElement, { fit_name, texts, note }: NewCells): (HTMLElement | string)[] {
  const offer: CellOffer = { name: fit_name, texts };
  source.dispatchEvent(new CustomEvent(INSERT_CELLS, { detail: offer, bubbles: true }));
  const [cells, are, them] = texts.length > 1 ? ["cells", "are", "them"] : ["cell", "is", "it"];
  if (!offer.outcome) {
    const copy = `Copy ${texts.length > 1 ? "each of these" : "this"} into a new cell:`;
    return [`${note} ${copy}`, ...texts.map((text) => h("pre", {}, text))];
  }
  const words = {
    inserted: `The new ${cells} ${are} below this one.`,
    updated: `The ${cells} for ${fit_name}, below, ${are} now up to date.`,
    kept: `You edited what this wrote before, so that is kept, and the new ${cells} ${are} below it.`,
  };
  return [`${note} ${words[offer.outcome]} Run ${them}.`];
}

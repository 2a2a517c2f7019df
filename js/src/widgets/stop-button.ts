import type { Answers } from "./answers";
import { button } from "./dom";

/** Does what Jupyter's own Stop does. It is for one wait, and goes when that ends. */
export function stopButton(answers: Answers): HTMLElement {
  const press = () => {
    control.textContent = "Stopping";
    answers.stop();
  };
  const control = button("sm-link sm-stop", press, "Stop");
  return control;
}

// Choosing a node of the Model tab's diagram shows its card. reports/model_tab.py writes both.

export function connectDiagram(diagram: HTMLElement, hasKernel: boolean): void {
  // A node's plot is not drawn ahead of time, so a saved page has none.
  for (const link of diagram.querySelectorAll<HTMLElement>("[data-link]")) link.hidden = !hasKernel;
  const nodes = [...diagram.querySelectorAll<SVGElement>("[data-node]")];
  const cards = [...diagram.querySelectorAll<HTMLElement>("[data-about]")];
  const choose = (name?: string) => {
    for (const node of nodes) node.ariaPressed = String(node.dataset.node === name);
    for (const card of cards) card.hidden = card.dataset.about !== name;
    cards.find((card) => !card.hidden)?.scrollIntoView({ block: "nearest" });
  };
  for (const node of nodes) {
    node.ariaPressed = "false";
    node.onclick = () => choose(node.dataset.node);
    node.onkeydown = ({ key }) => {
      if (key !== "Enter" && key !== " ") return true;
      choose(node.dataset.node);
      return false;
    };
  }
}

// Draws a chain over its target, and its trace.
import type { Chain } from "./chain";
import type { Density, Point, Target } from "./targets";

export const SIZE = 600;
export const TRACE_HEIGHT = 110;
const [BLUE, GREEN, ORANGE, PINK] = ["#1f7fc4", "#009e73", "#f07800", "#cc79a7"];
const TICK = 8;
const MASSES = [0.25, 0.5, 0.75, 0.9, 0.99];
const [DRAWS_SHOWN, TRACE_SHOWN] = [1500, 300];

type Pen = CanvasRenderingContext2D;

/** Shaded contours, which hold the densest quarter, half and so on of what is in view. */
export function backdrop(target: Target, density: Density): HTMLCanvasElement {
  const n = SIZE / 2;
  const { low, high } = target;
  const heights = Float64Array.from({ length: n * n }, (_, at) => {
    const [across, down] = [((at % n) + 0.5) / n, (Math.floor(at / n) + 0.5) / n];
    return density([low[0] + across * (high[0] - low[0]), high[1] - down * (high[1] - low[1])])[0];
  });
  const sorted = heights.toSorted().reverse();
  let total = 0;
  const held = sorted.map((height) => (total += Math.exp(height - sorted[0])));
  const levels = MASSES.map((mass) => sorted[held.findIndex((sum) => sum >= mass * total)]);
  const image = new ImageData(n, n).data;
  heights.forEach((height, at) => {
    image.set([128, 140, 155, 24 * levels.filter((level) => height >= level).length], 4 * at);
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: n, height: n });
  canvas.getContext("2d")?.putImageData(new ImageData(image, n, n), 0, 0);
  return canvas;
}

function dot(pen: Pen, [x, y]: Point, radius: number, colour: string): void {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function line(pen: Pen, points: Point[], colour: string, width: number, dash: number[] = []): void {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  pen.setLineDash(dash);
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

export function paintChain(
  pen: Pen,
  chain: Chain,
  target: Target,
  behind: CanvasImageSource,
  ink: string,
): void {
  const { low, high } = target;
  const share = (point: Point, axis: number) =>
    (point[axis] - low[axis]) / (high[axis] - low[axis]);
  const place = (point: Point): Point => [SIZE * share(point, 0), SIZE * (1 - share(point, 1))];
  const { from, to, path, outcome, uTurn } = chain.move;
  pen.clearRect(0, 0, SIZE, SIZE);
  pen.drawImage(behind, 0, 0, SIZE, SIZE);
  for (const draw of chain.draws.slice(-DRAWS_SHOWN)) dot(pen, place(draw), 3.5, `${BLUE}80`);
  for (const start of chain.divergences.slice(-DRAWS_SHOWN)) dot(pen, place(start), 6, ORANGE);
  const colour = { accepted: GREEN, rejected: ink, divergent: ORANGE, moving: ink }[
    outcome ?? "moving"
  ];
  line(pen, path.map(place), colour, 2.5, outcome === "rejected" ? [6, 6] : []);
  for (const step of path) dot(pen, place(step), 4, colour);
  if (uTurn) {
    line(pen, uTurn.map(place), PINK, 4, [10, 8]);
    for (const end of uTurn) dot(pen, place(end), 8, PINK);
  }
  dot(pen, place(to ?? path.at(-1) ?? from), 10, ink);
  paintAxes(pen, target, place, ink);
}

/** Names and numbers, inside the edges. A number is left out where it would meet other text. */
function paintAxes(pen: Pen, { labels, ticks }: Target, place: (point: Point) => Point, ink: string): void {
  Object.assign(pen, { fillStyle: ink, font: "24px sans-serif", textAlign: "left", textBaseline: "middle" });
  pen.fillText(`↑ ${labels[1]}`, 10, 22);
  pen.textAlign = "right";
  pen.fillText(`${labels[0]} →`, SIZE - 10, SIZE - 54);
  Object.assign(pen, { font: "22px sans-serif", textAlign: "center", globalAlpha: 0.75 });
  let free = 0;
  for (const [value, text] of ticks[0]) {
    const [[x], half] = [place([value, 0]), pen.measureText(text).width / 2];
    if (x - half < free || x + half > SIZE) continue;
    free = x + half + 10;
    line(pen, [[x, SIZE], [x, SIZE - TICK]], ink, 2);
    pen.fillText(text, x, SIZE - 22);
  }
  pen.textAlign = "left";
  for (const [value, text] of ticks[1]) {
    const [, y] = place([0, value]);
    if (y < 48 || y > SIZE - 46) continue;
    line(pen, [[0, y], [TICK, y]], ink, 2);
    pen.fillText(text, TICK + 4, y);
  }
  pen.globalAlpha = 1;
}

export function paintTrace(pen: Pen, chain: Chain, { low, high }: Target): void {
  const points = chain.draws
    .slice(-TRACE_SHOWN)
    .map((draw, at): Point => [
      (SIZE * at) / TRACE_SHOWN,
      (TRACE_HEIGHT * (high[1] - draw[1])) / (high[1] - low[1]),
    ]);
  pen.clearRect(0, 0, SIZE, TRACE_HEIGHT);
  line(pen, points, BLUE, 2);
}

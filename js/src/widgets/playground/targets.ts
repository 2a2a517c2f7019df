// The densities to sample. src/stanmagic/landscapes.py describes them from Python's side.
export type Point = [number, number];

/** The log density at a point, and its gradient. */
export type Density = (point: Point) => [number, Point];

/** A model's log density, on a square grid that lies along its posterior. */
export interface Grid {
  centre: Point;
  toCells: [Point, Point]; // Rows of the matrix from an offset to cells from the middle.
  size: number;
  values: number[];
}

export interface Target {
  name: string;
  title: string;
  labels: [string, string];
  ticks: [number, string][][]; // For each axis, round values with their labels.
  low: Point;
  high: Point;
  start: Point;
  scale: Point; // The unit of a step along each axis: what Stan's warmup would learn.
  stepSize: number;
  grid: Grid | null;
}

const BUILT_IN: Record<string, Density> = {
  normal: ([x, y]) => {
    const [a, b] = [(x - 0.95 * y) / 0.0975, (y - 0.95 * x) / 0.0975];
    return [-(x * a + y * b) / 2, [-a, -b]];
  },
  banana: ([x, y]) => {
    const off = (y - (x * x - 1) / 2) / 0.3;
    return [-(x * x + off * off) / 2, [-x + (off * x) / 0.3, -off / 0.3]];
  },
  funnel: ([x, v]) => {
    const pull = x * Math.exp(-v);
    return [-(v * v) / 18 - v / 2 - (x * pull) / 2, [-pull, -v / 9 - 0.5 + (x * pull) / 2]];
  },
};

export function densityOf(target: Target): Density {
  return target.grid ? interpolated(target.grid) : BUILT_IN[target.name];
}

/** Catmull-Rom weights of four neighbours, and their slopes. They are exact for a normal. */
function weights(t: number): [number[], number[]] {
  const [t2, t3] = [t * t, t * t * t];
  return [
    [-t3 + 2 * t2 - t, 3 * t3 - 5 * t2 + 2, -3 * t3 + 4 * t2 + t, t3 - t2].map((w) => w / 2),
    [-3 * t2 + 4 * t - 1, 9 * t2 - 10 * t, -9 * t2 + 8 * t + 1, 3 * t2 - 2 * t].map((w) => w / 2),
  ];
}

function interpolated({ centre, toCells, size, values }: Grid): Density {
  return ([x, y]) => {
    const cells = toCells.map(
      ([a, b]) => a * (x - centre[0]) + b * (y - centre[1]) + (size - 1) / 2,
    );
    if (!cells.every(Number.isFinite)) return [-Infinity, [0, 0]];
    const inside = cells.map((cell) => Math.min(Math.max(cell, 1), size - 2.001));
    const [row, column] = inside.map(Math.floor);
    const [[across, acrossSlope], [up, upSlope]] = inside.map((cell) => weights(cell % 1));
    let height = 0;
    const slope = [0, 0];
    for (let i = 0; i < 4; i++) {
      for (let j = 0; j < 4; j++) {
        const value = values[(row - 1 + i) * size + column - 1 + j];
        height += across[i] * up[j] * value;
        slope[0] += acrossSlope[i] * up[j] * value;
        slope[1] += across[i] * upSlope[j] * value;
      }
    }
    // Beyond the grid, which holds all but a sliver of the posterior, the density falls away.
    for (const axis of [0, 1]) {
      const beyond = cells[axis] - inside[axis];
      height -= (beyond * beyond) / 2;
      if (beyond) slope[axis] = -beyond;
    }
    const along = (axis: number) => slope[0] * toCells[0][axis] + slope[1] * toCells[1][axis];
    return [height, [along(0), along(1)]];
  };
}

/** A small network that learns to tell two sets of points apart. */

import { type Backend, Tensor, dispose, loss, nn, noGrad, optim, scope, seed } from "tensor-web";
import { find } from "./page.js";
import { type Point, drawBoundary, drawCurve } from "./plots.js";

const [POINTS, GRID, HIDDEN, STEPS_PER_FRAME, MAX_STEPS] = [240, 64, 32, 5, 1000];

/** Where a point of each class lies, by how far along its curve it is. */
export const SHAPES: Record<string, (along: number, label: number) => [number, number]> = {
  Spirals: (along, label) => polar(0.1 + 0.8 * along, 2.6 * Math.PI * along + Math.PI * label),
  Rings: (along, label) => polar(label ? 0.75 : 0.35, 2 * Math.PI * along),
  Moons: (along, label) => {
    const [x, y] = polar(0.55, Math.PI * (along + label));
    return [x + (label ? 0.28 : -0.28), y + (label ? 0.12 : -0.12)];
  },
};

function polar(radius: number, angle: number): [number, number] {
  return [radius * Math.cos(angle), radius * Math.sin(angle)];
}

function threeDigits(value: number | undefined): string {
  if (value === undefined) return "–";
  return value < 1e-3 ? value.toExponential(2) : value.toPrecision(3);
}

export class Training {
  readonly #losses: number[] = [];
  readonly #optimizer: optim.Optimizer;
  readonly #net: nn.Module;
  readonly #points: Point[];
  readonly #data: { points: Tensor; labels: Tensor; grid: Tensor };

  private constructor(net: nn.Module, points: Point[], backend: Backend) {
    const cell = (index: number) => (2 * index + 1) / GRID - 1;
    const grid = Array.from({ length: GRID * GRID }, (_, n) => [cell(n % GRID), cell(Math.floor(n / GRID))]);
    const tensor = (rows: number[][]) => Tensor.from(rows, undefined, { backend });
    this.#data = {
      points: tensor(points.map(([x, y]) => [x, y])),
      labels: tensor(points.map(([, , label]) => [label])),
      grid: tensor(grid),
    };
    this.#net = net;
    this.#points = points;
    this.#optimizer = new optim.Adam(net, { rate: 0.02 });
  }

  static async start(shape: string, backend: Backend): Promise<Training> {
    seed(1);
    const random = scope(() => Tensor.randn([POINTS, 2]).mul(0.025));
    const noise = (await random.toArray()) as [number, number][];
    random.dispose();
    const points = noise.map(([dx, dy], n): Point => {
      const [x, y] = SHAPES[shape]?.(n / POINTS, n % 2) ?? [0, 0];
      return [x + dx, y + dy, n % 2];
    });
    const gelu = (x: Tensor) => x.gelu();
    const net = new nn.Sequential(
      new nn.Linear(2, HIDDEN),
      gelu,
      new nn.Linear(HIDDEN, HIDDEN),
      gelu,
      new nn.Linear(HIDDEN, 1),
    );
    const training = new Training(await net.to(backend), points, backend);
    await training.#show();
    return training;
  }

  get isDone(): boolean {
    return this.#losses.length >= MAX_STEPS;
  }

  /** Takes a few steps, and shows where they led. */
  async advance(): Promise<void> {
    const step = () => {
      const error = loss.bceWithLogits(this.#net.forward(this.#data.points), this.#data.labels);
      this.#optimizer.step(error.backward());
      return error.detach();
    };
    const losses = scope(() => Tensor.stack(Array.from({ length: STEPS_PER_FRAME }, () => scope(step))));
    this.#losses.push(...(await losses.data()));
    losses.dispose();
    await this.#show();
  }

  dispose(): void {
    dispose([this.#data, this.#optimizer]);
    this.#net.dispose();
  }

  async #show(): Promise<void> {
    const { points, labels, grid } = this.#data;
    const judge = () => ({
      shares: this.#net.forward(grid).sigmoid(),
      accuracy: this.#net.forward(points).gt(0).cast("f32").eq(labels).cast("f32").mean(),
    });
    const results = scope(() => noGrad(judge));
    const [shares, accuracy] = await Promise.all([results.shares.data(), results.accuracy.item()]);
    dispose(results);
    drawBoundary(shares, this.#points);
    drawCurve(this.#losses);
    find("#step").textContent = String(this.#losses.length);
    find("#loss").textContent = threeDigits(this.#losses.at(-1));
    find("#accuracy").textContent = `${(100 * accuracy).toFixed(0)}%`;
  }
}

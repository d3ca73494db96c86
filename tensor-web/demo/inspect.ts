/** An open model's inputs and outputs, and its speed. */

import type { ValueInfo } from "tensor-web";
import { Activity, type Task } from "./activity.js";
import { Fields } from "./fields.js";
import { element, fillList, find, milliseconds, wrappable } from "./page.js";
import type { Runner } from "./runner.js";
import type { Signature } from "./worker/main.js";
import type { Timing } from "./worker/timing.js";

/** An error quotes the fields only if they take no more characters than this. */
const MAX_QUOTED = 300;

const activity = new Activity("#running");
const button = find<HTMLButtonElement>("#time");

function showTiming(timing: Timing | undefined): void {
  find("#times").hidden = !timing;
  find("#timed-backend").textContent = timing?.backend ?? "";
  find("#first-run").textContent = timing ? milliseconds(timing.first) : "";
  find("#warm-run").textContent = timing ? milliseconds(timing.warm) : "";
  document.querySelectorAll("#outputs samp").forEach((place, n) => (place.textContent = timing?.summaries[n] ?? ""));
}

async function time(runner: Runner, fields: Fields, task: Task): Promise<void> {
  showTiming(undefined);
  const [recipes, settings] = [fields.read(), fields.toString()];
  task.report("Starting");
  button.disabled = true;
  try {
    showTiming(await runner.call("time", recipes, task));
  } catch (cause) {
    const context = settings && settings.length <= MAX_QUOTED ? ` with ${settings}` : "";
    throw new Error(`The run failed${context}: ${(cause as Error).message}`, { cause });
  } finally {
    button.disabled = false;
  }
}

export function hideModel(): void {
  activity.reset();
  showTiming(undefined);
  find("#model").hidden = true;
}

export function showModel(name: string, { inputs, outputs }: Signature, runner: Runner): void {
  const row = ({ name, type }: ValueInfo) => [wrappable(name), element("code", type)];
  find("#model-name").replaceChildren(wrappable(name));
  fillList("#inputs", inputs.map(row));
  fillList(
    "#outputs",
    outputs.map((output) => [...row(output), element("samp")]),
  );
  const fields = new Fields(inputs);
  find("#model form").onsubmit = (event) => {
    event.preventDefault();
    void activity.run((task) => time(runner, fields, task));
  };
  // A quick run may end between the clicks of a double click.
  button.onclick = ({ detail: clicks }) => clicks <= 1;
  find("#model").hidden = false;
}

/** The controls of the card that trains a network. Its steps are so short that they run between frames. */

import { init } from "tensor-web";
import { Activity } from "./activity.js";
import { chosen, chosenBackend, fillChoices, find, nextFrame } from "./page.js";
import { SHAPES, Training } from "./network.js";

const activity = new Activity("#training");
let training: Training | undefined;
/** There while the network trains. */
let course: object | undefined;

/** One piece of work runs at a time, so that none disposes of what another is using. */
let queue = Promise.resolve();
function inTurn(work: () => Promise<void>): Promise<void> {
  const pauseOnError = (error: unknown) => {
    setCourse(undefined);
    throw error;
  };
  return (queue = queue.then(() => activity.run(() => work().catch(pauseOnError))));
}

function setCourse(next: object | undefined): void {
  course = next;
  find("#start").textContent = next ? "Pause" : "Train";
}

export function resetTraining(): Promise<void> {
  setCourse(undefined);
  return inTurn(async () => {
    training?.dispose();
    training = await Training.start(chosen("#points"), await init(chosenBackend()));
  });
}

async function train(): Promise<void> {
  if (training?.isDone) await resetTraining();
  const own = {};
  setCourse(own);
  while (course === own) {
    await inTurn(async () => training?.advance());
    if (training?.isDone) setCourse(undefined);
    await nextFrame();
  }
}

fillChoices("#points", Object.keys(SHAPES));
find("#start").onclick = () => (course ? setCourse(undefined) : train());
find("#reset").onclick = find("#points").onchange = resetTraining;

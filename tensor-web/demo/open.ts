/** Opening the model in the visitor's files, for the two cards that run it. */

import { Activity, type Task } from "./activity.js";
import { ModelFiles, isLabels } from "./files.js";
import { type Given, onChoice } from "./given.js";
import { hideModel, showModel } from "./inspect.js";
import { chosen, fillChoices, find } from "./page.js";
import { setImageModel } from "./picture.js";
import { Runner } from "./runner.js";
import { type Slot, pictureSlot } from "./slot.js";

const activity = new Activity("#opening");
const files = new ModelFiles();
let opened: { runner: Runner; slot: Slot | undefined } | undefined;
let awaitsWeights = false;

async function offerPictures({ signal }: Task): Promise<void> {
  const labels = await files.labels();
  signal.throwIfAborted();
  if (opened?.slot) setImageModel({ runner: opened.runner, slot: opened.slot, labels });
}

/** Takes the last model off the page, and opens the chosen one. */
async function open(task: Task): Promise<void> {
  hideModel();
  setImageModel(undefined);
  opened?.runner.close();
  [opened, awaitsWeights] = [undefined, false];

  const source = files.source(chosen("#models"));
  const runner = new Runner(source);
  task.report(`Opening ${source.file.name}`);
  try {
    const signature = await runner.call("describe", undefined, task);
    opened = { runner, slot: pictureSlot(signature.inputs) };
    showModel(source.file.name, signature, runner);
  } catch (error) {
    runner.close();
    awaitsWeights = (error as Error).name === "MissingFile";
    throw error;
  }
  await offerPictures(task);
}

export function addFiles(arriving: Given[] | Promise<Given[]>): void {
  void activity.run(async (task) => {
    const given = await arriving;
    task.signal.throwIfAborted();
    if (given.length === 0) throw new Error("That folder is empty.");
    files.add(given, awaitsWeights);
    if (opened && given.every(isLabels)) return offerPictures(task);

    const [last, models] = [chosen("#models"), files.models];
    fillChoices("#models", models);
    if (models.includes(last)) find<HTMLSelectElement>("#models").value = last;
    find("#model-choice").hidden = models.length < 2;
    await open(task);
  });
}

onChoice("#model-files", addFiles);
find("#models").onchange = () => activity.run(open);

/** What the page's three cards share: the backend, and the files that are dropped. */

import { init } from "tensor-web";
import { Activity } from "./activity.js";
import { onDrop } from "./given.js";
import { addFiles } from "./open.js";
import { fillChoices, find } from "./page.js";
import { lookAgain, showPhoto } from "./picture.js";
import { resetTraining } from "./train.js";

onDrop(async (arriving) => {
  // A folder that cannot be read is reported with the model.
  const [first, ...others] = await arriving.catch(() => []);
  if (first?.file.type.startsWith("image/") && others.length === 0) showPhoto(first.file);
  else addFiles(arriving);
});

find("#backend").onchange = () => {
  lookAgain();
  void resetTraining();
};

void new Activity("#starting").run(async () => {
  fillChoices("#backend", (await init("auto")) === "webgpu" ? ["webgpu", "wasm"] : ["wasm"]);
  await resetTraining();
  find<HTMLSelectElement>("#backend").disabled = false;
});

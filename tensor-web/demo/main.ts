/** Connects the page's controls to its three parts. */

import { type Backend, init } from "tensor-web";
import { ModelFiles } from "./files.js";
import { describe, time } from "./inspect.js";
import { chosen, chosenBackend, fillChoices, find, nextFrame, reporting } from "./page.js";
import { FORMATS, capture, look, pictureSlot } from "./picture.js";
import { SHAPES, Training } from "./train.js";

let backends: Backend[] = [];
let files: ModelFiles | undefined;
let hasPicture = false;
let camera: MediaStream | undefined;
let training: Training | undefined;
let isTraining = false;

/** One piece of work runs at a time, so that none disposes of what another is using. */
let queue = Promise.resolve();
function inTurn(section: string, work: () => Promise<void>): Promise<void> {
  return (queue = queue.then(() => reporting(section, work)));
}

async function lookAgain(): Promise<void> {
  if (files && hasPicture) await look(files);
}

async function open(given: File[]): Promise<void> {
  const opened = new ModelFiles(given);
  const model = await opened.on(chosenBackend());
  files?.dispose();
  files = opened;
  describe(opened.file.name, model);
  const takesPictures = pictureSlot(model) !== undefined;
  find<HTMLFieldSetElement>("#picture-controls").disabled = !takesPictures;
  find("#picture-hint").hidden = takesPictures;
  if (!takesPictures) stopCamera();
  void inTurn("#picture", lookAgain);
}

function stopCamera(): void {
  camera?.getTracks().forEach((track) => track.stop());
  camera = undefined;
  find("#camera").textContent = "Use the camera";
}

async function film(): Promise<void> {
  const stream = (camera = await navigator.mediaDevices.getUserMedia({ video: true }));
  find("#camera").textContent = "Stop the camera";
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  while (camera === stream) {
    await inTurn("#picture", async () => {
      capture(video, video.videoWidth, video.videoHeight);
      hasPicture = true;
      await lookAgain();
    });
    await nextFrame();
  }
}

function setTraining(on: boolean): void {
  isTraining = on;
  find("#start").textContent = on ? "Pause" : "Train";
}

async function resetTraining(): Promise<void> {
  training?.dispose();
  training = await Training.start(chosen("#points"), chosenBackend());
}

function restart(): Promise<void> {
  setTraining(false);
  return inTurn("#train", resetTraining);
}

async function train(): Promise<void> {
  if (training?.isDone) await restart();
  setTraining(true);
  while (isTraining) {
    await inTurn("#train", async () => training?.advance());
    if (training?.isDone || find("#train .error").textContent) setTraining(false);
    await nextFrame();
  }
}

function onFiles(selector: string, handle: (files: File[]) => void): void {
  const input = find<HTMLInputElement>(selector);
  input.onchange = () => {
    if (input.files?.length) handle([...input.files]);
    input.value = "";
  };
}

const drop = find("#drop");
drop.ondragover = (event) => {
  event.preventDefault();
  drop.classList.add("over");
};
drop.ondragleave = () => drop.classList.remove("over");
drop.ondrop = (event) => {
  event.preventDefault();
  drop.classList.remove("over");
  const given = [...(event.dataTransfer?.files ?? [])];
  void inTurn("#inspect", () => open(given));
};
onFiles("#model-files", (given) => void inTurn("#inspect", () => open(given)));
find("#time").onclick = () => inTurn("#inspect", async () => files && time(files, backends));

fillChoices("#pixels", Object.keys(FORMATS));
find("#pixels").onchange = () => inTurn("#picture", lookAgain);
find("#camera").onclick = () => (camera ? stopCamera() : reporting("#picture", film));
onFiles("#picture-file", ([file]) => {
  stopCamera();
  void inTurn("#picture", async () => {
    const bitmap = await createImageBitmap(file as File);
    capture(bitmap, bitmap.width, bitmap.height);
    hasPicture = true;
    await lookAgain();
  });
});

fillChoices("#points", Object.keys(SHAPES));
find("#start").onclick = () => (isTraining ? setTraining(false) : train());
find("#reset").onclick = find("#points").onchange = restart;
find("#backend").onchange = () => Promise.all([restart(), inTurn("#picture", lookAgain)]);

void inTurn("#train", async () => {
  backends = (await init("auto")) === "webgpu" ? ["webgpu", "wasm"] : ["wasm"];
  fillChoices("#backend", backends);
  await resetTraining();
  find<HTMLSelectElement>("#backend").disabled = false;
});

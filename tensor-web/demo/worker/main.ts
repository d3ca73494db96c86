/** The worker that loads and runs one model, so that the page never waits for it. */

import { type BackendChoice, Model, type Progress } from "tensor-web";
import { time } from "./timing.js";
import { look } from "./vision.js";

/** Says what is being done, and what share of it is, if that is known. */
export type Report = (text: string, share?: number) => void;

export interface ModelSource {
  file: File;
  externalData: File[];
}

export type Signature = Pick<Model, "inputs" | "outputs">;

const JOBS = { describe: ({ inputs, outputs }: Model): Signature => ({ inputs, outputs }), time, look };
export type Jobs = typeof JOBS;

export interface Request {
  source: ModelSource;
  backend: BackendChoice;
  job: keyof Jobs;
  argument: unknown;
}

export type Answer =
  { progress: Parameters<Report> } | { result: unknown } | { error: { name: string; message: string } };

const models = new Map<BackendChoice, Model>();
const answer = (message: Answer) => postMessage(message);
const report: Report = (...progress) => answer({ progress });

async function load({ file, externalData }: ModelSource, backend: BackendChoice): Promise<Model> {
  const onProgress = ({ file: name = file.name, loaded, total = loaded }: Progress) =>
    loaded < total ? report(`Reading ${name}`, loaded / total) : report(`Preparing ${file.name}`);
  try {
    return await Model.load(file, { backend, externalData, onProgress });
  } catch (cause) {
    // The library's advice is for programmers.
    const [problem, advice] = (cause as Error).message.split(": give that as externalData");
    if (advice === undefined) throw new Error(`${file.name}: ${problem}`, { cause });
    throw Object.assign(new Error(`${file.name}: ${problem}. Add that file above.`), { name: "MissingFile" });
  }
}

onmessage = async ({ data: { source, backend, job, argument } }: MessageEvent<Request>) => {
  try {
    const model = models.get(backend) ?? (await load(source, backend));
    models.set(model.backend, model);
    answer({ result: await JOBS[job](model, argument as never, report) });
  } catch (error) {
    const { name, message } = error as Error;
    answer({ error: { name, message } });
  }
};

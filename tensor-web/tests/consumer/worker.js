import { embed } from "./embed.js";

onmessage = async ({ data }) => postMessage(await embed(...data).catch((error) => error));

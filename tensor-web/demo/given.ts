/** Files that the visitor chooses or drops. */

import { find } from "./page.js";

export interface Given {
  file: File;
  /** Its name, after those of the dropped folders that it lies in. */
  path: string;
}

const loose = (file: File): Given => ({ file, path: file.name });

async function within(entry: FileSystemEntry): Promise<Given[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((...settle) => (entry as FileSystemFileEntry).file(...settle));
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const [reader, found] = [(entry as FileSystemDirectoryEntry).createReader(), [] as Given[]];
  const nextBatch = () => new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
  for (let batch = await nextBatch(); batch.length > 0; batch = await nextBatch()) {
    for (const child of batch.filter(({ name }) => !name.startsWith("."))) found.push(...(await within(child)));
  }
  return found;
}

/** A drop's items can be read only during its event, so nothing is awaited before they are. */
async function dropped({ items }: DataTransfer): Promise<Given[]> {
  const parts = [...items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? within(entry) : file ? [loose(file)] : [];
  });
  return (await Promise.all(parts)).flat();
}

export function onChoice(selector: string, handle: (given: Given[]) => void): void {
  const input = find<HTMLInputElement>(selector);
  input.onchange = () => {
    if (input.files?.length) handle([...input.files].map(loose));
    input.value = "";
  };
}

/** Takes the files that are dropped anywhere on the page, which the browser would else open in its place. */
export function onDrop(handle: (given: Promise<Given[]>) => void): void {
  const hasFiles = ({ dataTransfer }: DragEvent) => dataTransfer?.types.includes("Files");
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    handle(dropped(event.dataTransfer as DataTransfer));
  };
}

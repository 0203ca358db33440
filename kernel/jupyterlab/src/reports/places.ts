/** Makes each `file:line` of a report open the editor there. */

import { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import { IDocumentWidget } from "@jupyterlab/docregistry";
import { FileEditor } from "@jupyterlab/fileeditor";

import { element } from "../dom";
import { SOURCE_ENDING } from "../editing/languages";

const PLACE = new RegExp(`([\\p{L}\\p{N}_./+-]+${SOURCE_ENDING}):(\\d+)`, "giu");

export function linkPlaces(report: HTMLElement, open: (file: string, line: number) => void): void {
  const walker = document.createTreeWalker(report, NodeFilter.SHOW_TEXT);
  const texts: Text[] = [];
  while (walker.nextNode()) {
    texts.push(walker.currentNode as Text);
  }
  for (const text of texts.filter(
    (it) => !it.parentElement?.closest("a, summary, .haloscope-code"),
  )) {
    for (const found of [...text.data.matchAll(PLACE)].reverse()) {
      const [whole, file, line] = found;
      const place = text.splitText(found.index);
      place.splitText(whole.length);
      const link = element(
        "a",
        { className: "haloscope-place", href: "#", title: "Open in the editor" },
        whole,
      );
      link.onclick = (event) => {
        event.preventDefault();
        open(file, Number(line));
      };
      place.replaceWith(link);
    }
  }
}

/** The paths in a report's JSON that a sentence's short `name` may stand for. */
export function pathsEndingIn(name: string, json: unknown): string[] {
  if (typeof json !== "object" || json === null) {
    return [];
  }
  return Object.entries(json).flatMap(([key, value]: [string, unknown]) =>
    key === "file" && typeof value === "string" && `/${value}`.endsWith(`/${name}`)
      ? [value]
      : pathsEndingIn(name, value),
  );
}

/** Opens the first of the server's `paths` that is there, beside the notebook. */
export async function openAt(
  app: JupyterFrontEnd,
  paths: AsyncIterable<string>,
  name: string,
  line: number,
): Promise<void> {
  for await (const path of paths) {
    const isThere =
      !path.startsWith("..") &&
      (await app.serviceManager.contents.get(path, { content: false }).catch(() => null));
    if (isThere) {
      const opened = (await app.commands.execute("docmanager:open", {
        path,
        factory: "Editor",
      })) as IDocumentWidget<FileEditor>;
      await Promise.all([opened.revealed, opened.content.ready]);
      const { editor } = opened.content;
      const position = { line: Math.min(line, editor.lineCount) - 1, column: 0 };
      editor.setCursorPosition(position);
      editor.revealPosition(position);
      return editor.focus();
    }
  }
  Notification.warning(`${name} is not among the files that JupyterLab can open. %list shows it.`, {
    autoClose: 6000,
  });
}

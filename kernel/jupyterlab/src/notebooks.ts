/** What every part needs to know of a notebook. */

import { PathExt } from "@jupyterlab/coreutils";
import { NotebookPanel } from "@jupyterlab/notebook";
import { KernelMessage } from "@jupyterlab/services";

import { Connection, KERNEL_NAME } from "./kernel";

export function kernelOf(notebook: NotebookPanel | null | undefined): Connection {
  return notebook?.sessionContext.session?.kernel;
}

/** Also true before its kernel has started. */
export function usesHaloscope(notebook: NotebookPanel): boolean {
  return (kernelOf(notebook)?.name ?? notebook.model?.defaultKernelName) === KERNEL_NAME;
}

/** The server's name for a path that starts from the notebook's folder. */
export function beside(notebookPath: string, ...parts: string[]): string {
  return PathExt.join(PathExt.dirname(notebookPath), ...parts);
}

/** Also for a cell that the lab's panel, or another client, has sent. */
export function onCellEnd(notebook: NotebookPanel, action: () => void): void {
  notebook.sessionContext.iopubMessage.connect((_, message) => {
    const isIdle = KernelMessage.isStatusMsg(message) && message.content.execution_state === "idle";
    if (isIdle && message.parent_header.msg_type === "execute_request" && usesHaloscope(notebook)) {
      action();
    }
  }, notebook);
}

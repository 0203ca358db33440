/**
 * Breakpoints in the editor of a source file, for the notebook whose debugger is on.
 *
 * JupyterLab gives an editor a gutter only for a kernel of the file's own.
 */

import { PathExt } from "@jupyterlab/coreutils";
import { Debugger, IDebugger } from "@jupyterlab/debugger";
import { IDocumentWidget } from "@jupyterlab/docregistry";
import { FileEditor } from "@jupyterlab/fileeditor";

import { SOURCE } from "../editing/languages";
import { isHaloscope } from "../kernel";

type Editor = IDocumentWidget<FileEditor>;

interface Gutter {
  handler: Debugger.EditorHandler;
  /** The session and the path, either of which may change. */
  key: string;
}

export class Gutters {
  private gutters = new Map<Editor, Gutter>();

  constructor(private service: IDebugger) {}

  /** The kernel's name for an editor's file, if the debugger is on for it. */
  pathOf(editor: Editor): string | null {
    const { session, isStarted } = this.service;
    const notebook = session?.connection;
    const { path } = editor.context;
    const hasOwn = editor.node.hasAttribute("data-jp-debugger");
    if (!isStarted || !notebook || !isHaloscope(notebook.kernel) || hasOwn || !SOURCE.test(path)) {
      return null;
    }
    return PathExt.relative(PathExt.dirname(notebook.path), path);
  }

  update(editor: Editor): void {
    const path = editor.isDisposed ? null : this.pathOf(editor);
    const key = `${this.service.session?.connection?.id} ${path}`;
    const known = this.gutters.get(editor);
    if (known && known.key !== key) {
      known.handler.dispose();
      this.gutters.delete(editor);
      // The handler takes them away with its gutter.
      if (!editor.isDisposed) {
        editor.content.editor.setOption("lineNumbers", true);
      }
    }
    if (path !== null && known?.key !== key) {
      const { content } = editor;
      const handler = new Debugger.EditorHandler({
        debuggerService: this.service,
        editorReady: () => content.ready.then(() => content.editor),
        getEditor: () => content.editor,
        src: content.model.sharedModel,
        path,
      });
      this.gutters.set(editor, { handler, key });
    }
  }
}

/** Has JupyterLab's debugger show a file where the user has it: in the editor, or in its cell. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import {
  Debugger,
  IDebugger,
  IDebuggerDisplayRegistry,
  IDebuggerSources,
} from "@jupyterlab/debugger";
import { IEditorTracker } from "@jupyterlab/fileeditor";

import { writtenBy } from "../editing/cells";
import { Gutters } from "./gutters";

const CELL_PREFIX = "/haloscope-cell/";

/** Where the kernel says that a frame's line is in a `%%writefile` cell. */
interface InCell {
  path: string;
  line: number;
}

/** Nothing else keeps JupyterLab from opening a read-only copy of the file at each stop. */
function findOwnEditors(
  app: JupyterFrontEnd,
  service: IDebugger,
  sources: IDebugger.ISources,
  editors: IEditorTracker,
  gutters: Gutters,
): void {
  const find = sources.find.bind(sources);
  sources.find = (wanted) => {
    const { source } = service.model.callstack.frame ?? {};
    const inCell = source?.path === wanted.source ? (source.adapterData as InCell | null) : null;
    const [cell] = inCell ? find({ ...wanted, source: inCell.path }) : [];
    if (inCell && cell) {
      const reveal = async () => {
        await cell.reveal();
        const editor = cell.get();
        if (editor) {
          Debugger.EditorHandler.showCurrentLine(editor, inCell.line);
        }
      };
      // With the editor, the caller would mark the file's line number in it.
      return [{ get: () => null, reveal, src: cell.src }];
    }
    const editor = editors.find((it) => gutters.pathOf(it) === wanted.source);
    if (!editor) {
      return find(wanted);
    }
    const reveal = () => Promise.resolve(app.shell.activateById(editor.id));
    return [{ get: () => editor.content.editor, reveal, src: editor.content.model.sharedModel }];
  };
}

/** Lists a cell's breakpoint under its file's name and line. The style hides the cell's line. */
function nameCells(
  service: IDebugger,
  sources: IDebugger.ISources,
  names: IDebuggerDisplayRegistry,
): void {
  names.register({
    canHandle: ({ path }) => path?.startsWith(CELL_PREFIX) ?? false,
    getDisplayName(source) {
      const { kernel, path = "" } = service.session?.connection ?? {};
      const [cell] = sources.find({
        focus: false,
        kernel: kernel?.name ?? "",
        path,
        source: source.path,
      });
      const lines = cell?.src.getSource().split("\n") ?? [];
      const heading = lines.findIndex((line) => writtenBy(line));
      const own = service.model.breakpoints
        .getBreakpoints(source.path)
        .find((it) => it.source === source);
      return heading < 0 || !own?.line
        ? "A cell"
        : `${writtenBy(lines[heading])}:${own.line - heading - 1}`;
    },
  });
}

export const debugging: JupyterFrontEndPlugin<void> = {
  id: "haloscope:debugging",
  description: "Lets a breakpoint in a source file's editor stop a Haloscope job.",
  autoStart: true,
  requires: [IDebugger, IDebuggerSources, IDebuggerDisplayRegistry, IEditorTracker],
  activate(
    app,
    service: IDebugger,
    sources: IDebugger.ISources,
    names: IDebuggerDisplayRegistry,
    editors: IEditorTracker,
  ) {
    const gutters = new Gutters(service);
    const updateAll = () => editors.forEach((editor) => gutters.update(editor));
    service.sessionChanged.connect(updateAll);
    service.model.breakpoints.restored.connect(updateAll);
    editors.currentChanged.connect(updateAll);
    editors.widgetAdded.connect((_, editor) => {
      editor.disposed.connect(() => gutters.update(editor));
      gutters.update(editor);
    });
    findOwnEditors(app, service, sources, editors, gutters);
    nameCells(service, sources, names);
  },
};

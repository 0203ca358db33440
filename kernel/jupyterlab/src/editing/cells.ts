/** Gives each cell its own language, and a `%%writefile` cell its file's line numbers. */

import { RangeSetBuilder } from "@codemirror/state";
import { Decoration, EditorView, GutterMarker, lineNumberMarkers } from "@codemirror/view";
import { ICellModel } from "@jupyterlab/cells";
import { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { NotebookPanel } from "@jupyterlab/notebook";

import { usesHaloscope } from "../notebooks";
import { MAGICS, mimeTypeOf } from "./languages";

const RUST = "text/x-rustsrc";
const BODIES: Record<string, string> = {
  "%%bash": "text/x-sh",
  "%%patch": "text/x-diff",
  "%%mpi": RUST,
};
/** A Rust attribute starts with `#` too. */
const SAYS_NOTHING = /^\s*(#(?!!?\[).*)?$/;
const WRITES = /^%%writefile\s+(?:-\S+\s+)*(?:"([^"]+)"|'([^']+)'|((?:\\ |\S)+))/;

class LineNumber extends GutterMarker {
  constructor(private line: number) {
    super();
  }

  override eq(other: LineNumber): boolean {
    return other.line === this.line;
  }

  override toDOM(): Node {
    return document.createTextNode(this.line ? String(this.line) : "");
  }
}

/** The file of a `%%writefile` line. */
export function writtenBy(line: string): string | undefined {
  return WRITES.exec(line)?.slice(1).find(Boolean);
}

function mimeTypeOfCell(source: string, languages: IEditorLanguageRegistry): string {
  const lines = source.split("\n").map((line) => line.trim());
  const first = lines.find((line) => !SAYS_NOTHING.test(line) && line !== "%%fails") ?? "%";
  const file = writtenBy(first);
  if (file) {
    return mimeTypeOf(file, languages);
  }
  return BODIES[first.split(/\s/)[0]] ?? (/^[%!?]/.test(first) ? MAGICS : RUST);
}

export function followLanguages(notebook: NotebookPanel, languages: IEditorLanguageRegistry): void {
  const update = (cell: ICellModel) => {
    if (cell.type === "code" && usesHaloscope(notebook)) {
      cell.mimeType = mimeTypeOfCell(cell.sharedModel.source, languages);
    }
  };
  const follow = (cell: ICellModel) => {
    // The notebook sets every cell back to the kernel's one language from time to time.
    cell.mimeTypeChanged.connect(update.bind(null, cell), notebook);
    cell.contentChanged.connect(update, notebook);
    update(cell);
  };
  const { cells } = notebook.model!;
  [...cells].forEach(follow);
  cells.changed.connect((_, change) => change.newValues.forEach(follow), notebook);
  notebook.sessionContext.kernelChanged.connect(() => [...cells].forEach(update), notebook);
}

const HEADING = Decoration.set(Decoration.line({ class: "haloscope-heading" }).range(0));

/** Sets a cell magic's own line apart from the other language below it. */
export const headings = EditorView.decorations.compute(["doc"], ({ doc }) =>
  /^%%(writefile|bash|patch|mpi)\b/.test(doc.line(1).text) ? HEADING : Decoration.none,
);

/** Counts a `%%writefile` cell's lines as compilers and reports count its file's. */
export const fileLineNumbers = lineNumberMarkers.compute(["doc"], ({ doc }) => {
  const numbers = new RangeSetBuilder<GutterMarker>();
  for (let line = 1; line <= doc.lines && WRITES.test(doc.line(1).text); line++) {
    const { from } = doc.line(line);
    numbers.add(from, from, new LineNumber(line - 1));
  }
  return numbers.finish();
});

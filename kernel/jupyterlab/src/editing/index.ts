/** Languages in cells and files, and editors that keep up with what the magics write. */

import { JupyterFrontEndPlugin } from "@jupyterlab/application";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import { DocumentRegistry } from "@jupyterlab/docregistry";
import { IEditorTracker } from "@jupyterlab/fileeditor";
import { INotebookTracker } from "@jupyterlab/notebook";
import { Contents } from "@jupyterlab/services";

import { onCellEnd, usesHaloscope } from "../notebooks";
import { fileLineNumbers, followLanguages, headings } from "./cells";
import { addLanguages, ownMimeTypeOf } from "./languages";

/** Unsaved edits are never dropped: JupyterLab asks about those when they are saved. */
async function reloadIfChanged(
  context: DocumentRegistry.Context,
  contents: Contents.IManager,
): Promise<void> {
  const onDisk = await contents.get(context.path, { content: false }).catch(() => null);
  const known = context.contentsModel;
  if (onDisk && known && onDisk.last_modified !== known.last_modified && !context.model.dirty) {
    await context.revert();
  }
}

export const editing: JupyterFrontEndPlugin<void> = {
  id: "haloscope:editing",
  description: "Colours Haloscope's cells and sources, and reloads files that a magic has changed.",
  autoStart: true,
  requires: [IEditorLanguageRegistry, IEditorExtensionRegistry, INotebookTracker, IEditorTracker],
  activate(
    app,
    languages: IEditorLanguageRegistry,
    extensions: IEditorExtensionRegistry,
    notebooks: INotebookTracker,
    editors: IEditorTracker,
  ) {
    addLanguages(languages);
    extensions.addExtension({
      name: "haloscope:cells",
      factory: ({ inline, model }) => {
        const isOurs =
          inline &&
          notebooks.find(
            (it) => usesHaloscope(it) && [...it.model!.cells].some((cell) => cell === model),
          );
        return isOurs
          ? EditorExtensionRegistry.createImmutableExtension([headings, fileLineNumbers])
          : null;
      },
    });
    editors.widgetAdded.connect((_, { content, context }) => {
      const update = () =>
        (content.model.mimeType = ownMimeTypeOf(context.path) ?? content.model.mimeType);
      content.model.mimeTypeChanged.connect(update, content);
      context.pathChanged.connect(update, content);
      update();
    });
    notebooks.widgetAdded.connect((_, notebook) => {
      followLanguages(notebook, languages);
      onCellEnd(notebook, () =>
        editors.forEach((it) => void reloadIfChanged(it.context, app.serviceManager.contents)),
      );
    });
  },
};

/** The way from the Launcher into a lab, its panel, and the instructor's view of a class. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import {
  ICommandPalette,
  ISanitizer,
  MainAreaWidget,
  Notification,
  showErrorMessage,
} from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { IEditorTracker } from "@jupyterlab/fileeditor";
import { ILauncher } from "@jupyterlab/launcher";
import { INotebookTracker, NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMime } from "@jupyterlab/rendermime";
import { spreadsheetIcon } from "@jupyterlab/ui-components";

import { messageOf } from "../dom";
import { askAside, KERNEL_NAME } from "../kernel";
import { onCellEnd } from "../notebooks";
import { ClassView } from "./class";
import { icon } from "./icon";
import { LabPanel } from "./panel";

const START = "haloscope:start-lab";
const CLASS = "haloscope:class";
const CATEGORY = "Haloscope labs";
/** Magics that read the sources from the disk. */
const BUILDS = /^\s*%(check|build)\b/m;

async function start({ commands, serviceManager }: JupyterFrontEnd, lab: string): Promise<unknown> {
  const copy = await askAside<{ folder: string; notebook: string | null }>(
    serviceManager.sessions,
    {
      ask: "start",
      lab,
    },
  );
  await commands.execute("filebrowser:go-to-path", { path: copy.folder, dontShowBrowser: true });
  if (copy.notebook !== null) {
    return commands.execute("docmanager:open", {
      path: copy.notebook,
      kernel: { name: KERNEL_NAME },
    });
  }
  return commands.execute("notebook:create-new", { cwd: copy.folder, kernelName: KERNEL_NAME });
}

async function fillLauncher(app: JupyterFrontEnd, launcher: ILauncher): Promise<void> {
  const { kernelspecs } = app.serviceManager;
  await kernelspecs.ready;
  if (!kernelspecs.specs?.kernelspecs[KERNEL_NAME]) {
    return;
  }
  const labs = await askAside<{ name: string; title: string; summary: string }[]>(
    app.serviceManager.sessions,
    { ask: "labs" },
  );
  const where = { category: CATEGORY, categoryRank: 10 };
  labs.forEach(({ name, title, summary }, rank) => {
    launcher.add({
      command: START,
      args: { name, label: `${rank + 1}. ${name}`, caption: `${title}. ${summary}` },
      rank,
      ...where,
    });
  });
  launcher.add({ command: CLASS, ...where });
}

function addCommands(app: JupyterFrontEnd): void {
  app.commands.addCommand(START, {
    label: (args) => args.label as string,
    caption: (args) => args.caption as string,
    icon,
    execute: (args) =>
      start(app, args.name as string).catch((error) =>
        showErrorMessage("The lab cannot be started", messageOf(error)),
      ),
  });
  app.commands.addCommand(CLASS, {
    label: "Follow a class",
    caption: "See who is at which stage, for how long, and on which finding",
    icon: spreadsheetIcon,
    execute() {
      const view = new MainAreaWidget({ content: new ClassView(app.serviceManager.sessions) });
      Object.assign(view.title, { label: "Class", icon: spreadsheetIcon });
      app.shell.add(view, "main");
      return view;
    },
  });
}

function addPanel(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  editors: IEditorTracker,
  sanitizer: IRenderMime.ISanitizer,
): void {
  const panel = new LabPanel(editors, sanitizer, (name) => app.commands.execute(START, { name }));
  app.shell.add(panel, "right", { rank: 50 });
  // It opens once for a notebook, and after that stays as the user has put it.
  const shown = new WeakSet<NotebookPanel>();
  const follow = async () => {
    const notebook = notebooks.currentWidget;
    if ((await panel.follow(notebook)) && notebook && !shown.has(notebook)) {
      shown.add(notebook);
      app.shell.activateById(panel.id);
    }
  };
  notebooks.currentChanged.connect(() => void follow());
  notebooks.widgetAdded.connect((_, notebook) => {
    onCellEnd(notebook, () => void follow());
    notebook.sessionContext.kernelChanged.connect(() => void follow(), notebook);
  });
  editors.widgetAdded.connect((_, editor) => {
    editor.context.model.stateChanged.connect(() => panel.draw(), editor);
    editor.disposed.connect(() => panel.draw());
  });
  NotebookActions.executionScheduled.connect((_, { cell }) => {
    for (const context of BUILDS.test(cell.model.sharedModel.source) ? panel.unsaved() : []) {
      const actions = [{ label: "Save", callback: () => void context.save() }];
      Notification.warning(
        `${PathExt.basename(context.path)} is not saved, so this builds the old text.`,
        { autoClose: 10000, actions },
      );
    }
  });
}

export const labs: JupyterFrontEndPlugin<void> = {
  id: "haloscope:labs",
  description: "Leads from the Launcher through Haloscope's labs, and follows a class.",
  autoStart: true,
  requires: [INotebookTracker, IEditorTracker, ISanitizer],
  optional: [ILauncher, ICommandPalette],
  activate(
    app,
    notebooks: INotebookTracker,
    editors: IEditorTracker,
    sanitizer: IRenderMime.ISanitizer,
    launcher: ILauncher | null,
    palette: ICommandPalette | null,
  ) {
    addCommands(app);
    addPanel(app, notebooks, editors, sanitizer);
    palette?.addItem({ command: CLASS, category: CATEGORY });
    if (launcher) {
      fillLauncher(app, launcher).catch((error) =>
        console.error("Haloscope's labs cannot be listed:", error),
      );
    }
  },
};

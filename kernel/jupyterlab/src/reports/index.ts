/** Shows trusted reports with links, colours and viewers. Others keep their still HTML. */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { IThemeManager } from "@jupyterlab/apputils";
import { CodeCell } from "@jupyterlab/cells";
import { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker, NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { IRenderMime, IRenderMimeRegistry, RenderedHTML } from "@jupyterlab/rendermime";

import { mimeTypeOf } from "../editing/languages";
import { ask } from "../kernel";
import { beside, kernelOf } from "../notebooks";
import { Scene } from "../viewer/scene";
import { Viewer } from "../viewer/viewer";
import { linkPlaces, openAt, pathsEndingIn } from "./places";

const JSON_TYPE = "application/vnd.haloscope+json";
/** Ahead of HTML. */
const RANK = 40;

interface Setting {
  app: JupyterFrontEnd;
  notebooks: INotebookTracker;
  languages: IEditorLanguageRegistry;
  themes: IThemeManager | null;
}

class Report extends RenderedHTML {
  private viewers: Viewer[] = [];
  /** The cell that the last click made, with what it put there. */
  private asked?: { cell: CodeCell; code: string };

  constructor(
    options: IRenderMime.IRendererOptions,
    private setting: Setting,
  ) {
    super({ ...options, mimeType: "text/html" });
    setting.themes?.themeChanged.connect(() => this.viewers.forEach((it) => it.paint()), this);
  }

  override dispose(): void {
    this.viewers.forEach((viewer) => viewer.dispose());
    super.dispose();
  }

  private get notebookPath(): string {
    return (this.resolver as { path?: string } | null)?.path ?? "";
  }

  private get notebook(): NotebookPanel | undefined {
    return this.setting.notebooks.find((it) => it.context.path === this.notebookPath);
  }

  override async render(model: IRenderMime.IMimeModel): Promise<void> {
    this.viewers.splice(0).forEach((viewer) => viewer.dispose());
    await super.render(model);
    linkPlaces(
      this.node,
      (file, line) => void openAt(this.setting.app, this.paths(file, model), file, line),
    );
    for (const still of this.node.querySelectorAll<HTMLElement>("[data-scene]")) {
      // The picture stays if this kernel has not made it, as in a notebook that is opened again.
      this.bringToLife(still).catch(() => undefined);
    }
    await Promise.all(
      [...this.node.querySelectorAll<HTMLElement>("pre[data-file]")].map((it) => this.colour(it)),
    );
  }

  /** Where `file` may be, the likeliest first. The kernel is asked last, since it may be busy. */
  private async *paths(file: string, model: IRenderMime.IMimeModel): AsyncIterable<string> {
    const folder = this.node.querySelector<HTMLElement>("[data-folder]")?.dataset.folder ?? ".";
    const listed = [...this.node.querySelectorAll<HTMLElement>("pre[data-file]")].map((it) => ({
      file: it.dataset.file,
    }));
    const named = [...pathsEndingIn(file, [listed, model.data[JSON_TYPE]]), file];
    yield* named
      .filter((it) => !it.startsWith("/"))
      .map((it) => beside(this.notebookPath, folder, it));
    const found = await ask<string[]>(kernelOf(this.notebook), { ask: "source", file }).catch(
      () => null,
    );
    yield* (found?.answer ?? []).map((it) => beside(this.notebookPath, it));
  }

  private async colour(listing: HTMLElement): Promise<void> {
    const { languages } = this.setting;
    const language = languages.findByMIME(mimeTypeOf(listing.dataset.file!, languages));
    for (const line of listing.querySelectorAll<HTMLElement>(".haloscope-code")) {
      const coloured = line.cloneNode() as HTMLElement;
      await languages.highlight(line.textContent, language, coloured);
      line.replaceWith(coloured);
    }
  }

  private async bringToLife(still: HTMLElement): Promise<void> {
    await this.notebook?.sessionContext.ready;
    const scene = new Scene(still.dataset.scene!, () => kernelOf(this.notebook));
    const outline = await scene.outline();
    if (!this.isDisposed) {
      const viewer = new Viewer(scene, outline, (code) => this.runBelow(code));
      this.viewers.push(viewer);
      still.replaceChildren(viewer.node);
    }
  }

  /** As a cell, so that the question stays in the notebook and replays in an export. */
  private runBelow(code: string): void {
    const { content, sessionContext } = this.notebook!;
    const isReusable =
      this.asked &&
      !this.asked.cell.isDisposed &&
      this.asked.cell.model.sharedModel.source === this.asked.code;
    if (!isReusable) {
      const own = content.widgets.findIndex((cell) => cell.node.contains(this.node));
      const place = own < 0 ? content.widgets.length : own + 1;
      content.model!.sharedModel.insertCell(place, {
        cell_type: "code",
        metadata: { trusted: true },
      });
      this.asked = { cell: content.widgets[place] as CodeCell, code };
    }
    const { cell } = Object.assign(this.asked!, { code });
    cell.model.sharedModel.source = code;
    void NotebookActions.runCells(content, [cell], sessionContext);
  }
}

export const reports: JupyterFrontEndPlugin<void> = {
  id: "haloscope:reports",
  description: "Shows Haloscope's reports with links, colours and array viewers.",
  autoStart: true,
  requires: [IRenderMimeRegistry, INotebookTracker, IEditorLanguageRegistry],
  optional: [IThemeManager],
  activate(
    app,
    registry: IRenderMimeRegistry,
    notebooks: INotebookTracker,
    languages: IEditorLanguageRegistry,
    themes: IThemeManager | null,
  ) {
    const createRenderer = (options: IRenderMime.IRendererOptions) =>
      new Report(options, { app, notebooks, languages, themes });
    registry.addFactory({ safe: false, mimeTypes: [JSON_TYPE], createRenderer }, RANK);
  },
};

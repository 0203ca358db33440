/** The stages of the lab that the current notebook is in, with its hints and its check. */

import { Notification } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { DocumentRegistry } from "@jupyterlab/docregistry";
import { IEditorTracker } from "@jupyterlab/fileeditor";
import { NotebookPanel } from "@jupyterlab/notebook";
import { OutputArea, OutputAreaModel } from "@jupyterlab/outputarea";
import { IRenderMime } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";

import { button, element, messageOf } from "../dom";
import { ask, isHaloscope } from "../kernel";
import { beside, kernelOf } from "../notebooks";
import { icon } from "./icon";

/** Prose is HTML. */
interface Lab {
  title: string;
  folder: string;
  passed: number;
  stages: { title: string; extra: boolean; explanation: string | null }[];
  task: string;
  hints: string[];
  hints_left: number;
  next: { name: string; title: string } | null;
}

export class LabPanel extends Panel {
  private notebook: NotebookPanel | null = null;
  private lab: Lab | null = null;
  private body = new Widget();
  private verdict?: OutputArea;
  private isChecking = false;

  constructor(
    private editors: IEditorTracker,
    private sanitizer: IRenderMime.ISanitizer,
    private open: (lab: string) => unknown,
  ) {
    super();
    this.id = "haloscope-lab";
    Object.assign(this.title, { icon, caption: "Haloscope lab" });
    this.addClass("haloscope-lab");
    this.addWidget(this.body);
    this.draw();
  }

  /** Returns whether the notebook is in a lab. */
  async follow(notebook = this.notebook): Promise<boolean> {
    if (notebook !== this.notebook) {
      [this.notebook, this.lab] = [notebook, null];
      this.verdict?.dispose();
      this.draw();
    }
    await notebook?.sessionContext.ready;
    const kernel = kernelOf(notebook);
    const reply = isHaloscope(kernel)
      ? await ask<Lab | null>(kernel, { ask: "stages" }).catch(() => null)
      : null;
    if (notebook === this.notebook) {
      this.lab = reply?.answer ?? null;
      this.draw();
    }
    return this.lab !== null;
  }

  /** The lab's files that an editor has changed and not saved. */
  unsaved(): DocumentRegistry.Context[] {
    const folder = this.notebook && this.lab && beside(this.notebook.context.path, this.lab.folder);
    const isInLab = (path: string) =>
      folder !== null && !PathExt.relative(folder, path).startsWith("..");
    const dirty = this.editors.filter(
      ({ context }) => context.model.dirty && isInLab(context.path),
    );
    return [...new Set(dirty.map((editor) => editor.context))];
  }

  draw(): void {
    const { lab } = this;
    if (!lab) {
      const words = "This notebook is in no lab. Take one from the Launcher, or run %lab list.";
      return this.body.node.replaceChildren(
        element("h2", {}, "Haloscope lab"),
        element("p", {}, words),
      );
    }
    const stages = lab.stages.map(({ title, extra, explanation }, place) => {
      const name = title + (extra ? " (an extra)" : "");
      if (explanation !== null) {
        const why = element("details", {}, element("summary", {}, name), this.prose(explanation));
        why.open = place === lab.passed - 1;
        return element("li", { className: "haloscope-passed" }, why);
      }
      return place === lab.passed
        ? element("li", { ariaCurrent: "step" }, element("b", {}, name), ...this.task(lab))
        : element("li", {}, name);
    });
    this.body.node.replaceChildren(element("h2", {}, lab.title), element("ol", {}, ...stages));
    if (lab.passed >= lab.stages.length) {
      const { next } = lab;
      const onward = next ? [button(`Next: ${next.title}`, () => this.open(next.name))] : [];
      this.body.node.append(element("p", {}, "You have passed every stage."), ...onward);
    }
  }

  private prose(html: string): HTMLElement {
    return element("div", {
      className: "haloscope-prose",
      innerHTML: this.sanitizer.sanitize(html),
    });
  }

  private task(lab: Lab): Node[] {
    const hints = lab.hints.map((hint) => element("blockquote", {}, this.prose(hint)));
    const names = this.unsaved().map((it) => PathExt.basename(it.path));
    const warning = element(
      "p",
      { className: "haloscope-warning", role: "alert" },
      `Not saved: ${names.join(", ")}`,
    );
    const hint = button(`Hint (${lab.hints_left} left)`, () => this.attempt(() => this.hint()));
    const check = button(
      this.isChecking ? "Checking…" : names.length ? "Save and check" : "Check",
      () => this.attempt(() => this.check(lab.passed + 1)),
    );
    [hint.disabled, check.disabled] = [this.isChecking || lab.hints_left === 0, this.isChecking];
    return [
      this.prose(lab.task),
      ...hints,
      ...(names.length ? [warning] : []),
      element("p", {}, hint, " ", check),
    ];
  }

  private attempt(action: () => Promise<unknown>): void {
    action().catch((error) => Notification.error(messageOf(error), { autoClose: 6000 }));
  }

  // Both are the magics, so that the instructor's counts and an export have them.
  private async hint(): Promise<void> {
    await kernelOf(this.notebook)?.requestExecute({ code: "%hint", store_history: false }).done;
  }

  private async check(stage: number): Promise<void> {
    const notebook = this.notebook!;
    this.isChecking = true;
    this.draw();
    try {
      await Promise.all(this.unsaved().map((context) => context.save()));
      this.verdict?.dispose();
      const { rendermime } = notebook.content;
      this.addWidget(
        (this.verdict = new OutputArea({
          model: new OutputAreaModel({ trusted: true }),
          rendermime,
        })),
      );
      await OutputArea.execute(`%check ${stage}`, this.verdict, notebook.sessionContext);
      // A stage that has passed says so in the list.
      if ((await this.follow()) && this.lab!.passed >= stage) {
        this.verdict.dispose();
      }
    } finally {
      this.isChecking = false;
      this.draw();
    }
  }
}

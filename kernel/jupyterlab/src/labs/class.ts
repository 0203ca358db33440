/** A class as it works: the table of `haloscope lab progress`, read again every few seconds. */

import { Session } from "@jupyterlab/services";
import { Poll } from "@lumino/polling";
import { Widget } from "@lumino/widgets";

import { element, messageOf } from "../dom";
import { ask, startAside } from "../kernel";

const EVERY_MILLISECONDS = 3000;
const REMEMBERED = "haloscope:class";
const HEADER = ["Folder", "Lab", "Stage", "For", "Last finding", "Hints", "Checks", "Solutions"];

interface Student {
  folder: string;
  stage: string;
  standing: {
    lab: string;
    passed: number;
    stages: number;
    hints: number;
    checks: number;
    solutions: number;
    seconds: number | null;
    finding: string | null;
  } | null;
}

function duration(seconds: number): string {
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function row({ folder, stage, standing }: Student): HTMLElement {
  let cells = [folder, "", stage, "", "", "", "", ""];
  if (standing) {
    const { lab, stages, seconds, finding, hints, checks, solutions } = standing;
    const counts = [hints, checks, solutions].map(String);
    const place = stage === "done" ? stage : `${stage} of ${stages}`;
    cells = [
      folder,
      lab,
      place,
      seconds === null ? "" : duration(seconds),
      finding ?? "",
      ...counts,
    ];
  }
  return element("tr", {}, ...cells.map((text) => element("td", {}, text)));
}

/** Such as "hydro: 3 at stage 1, 2 done". */
function tally(students: Student[]): string[] {
  const labs = new Map<string, Map<string, number>>();
  const started = students.flatMap(({ stage, standing }) =>
    standing ? [{ stage, ...standing }] : [],
  );
  for (const { lab, stage } of started.sort((a, b) => a.passed - b.passed)) {
    const counts = labs.get(lab) ?? new Map<string, number>();
    labs.set(lab, counts.set(stage, (counts.get(stage) ?? 0) + 1));
  }
  const said = ([stage, count]: [string, number]) =>
    `${count} ${stage === "done" ? stage : `at stage ${stage}`}`;
  return [...labs].map(([lab, counts]) => `${lab}: ${[...counts].map(said).join(", ")}`);
}

export class ClassView extends Widget {
  private folders = element("input", {
    className: "jp-mod-styled",
    placeholder: "/home/*",
    ariaLabel: "Students' folders",
  });
  private summary = element("div", { role: "status" });
  private rows = element("tbody");
  /** It runs as the instructor, and so reads no more than they may. */
  private session?: Promise<Session.ISessionConnection>;
  private poll = new Poll({
    factory: () => this.read(),
    frequency: { interval: EVERY_MILLISECONDS, backoff: false },
  });
  private leave = () => void this.session?.then((it) => it.shutdown());

  constructor(private sessions: Session.IManager) {
    super();
    this.addClass("haloscope-class");
    this.folders.value = localStorage.getItem(REMEMBERED) ?? "";
    this.folders.onchange = () => {
      localStorage.setItem(REMEMBERED, this.folders.value);
      void this.poll.refresh();
    };
    const header = element(
      "thead",
      {},
      element("tr", {}, ...HEADER.map((it) => element("th", {}, it))),
    );
    this.node.append(
      element("label", {}, "Students' folders ", this.folders),
      this.summary,
      element("table", {}, header, this.rows),
    );
    window.addEventListener("beforeunload", this.leave);
  }

  override dispose(): void {
    if (!this.isDisposed) {
      window.removeEventListener("beforeunload", this.leave);
      this.poll.dispose();
      this.leave();
    }
    super.dispose();
  }

  private async read(): Promise<void> {
    const folders = localStorage.getItem(REMEMBERED)?.trim();
    try {
      const students = folders ? await this.students(folders) : [];
      // Whoever has been at one stage longest needs help first.
      students.sort((a, b) => (b.standing?.seconds ?? -1) - (a.standing?.seconds ?? -1));
      this.rows.replaceChildren(...students.map(row));
      const lines = folders
        ? tally(students)
        : ["Name the folders as for haloscope lab progress, and press Enter."];
      this.summary.replaceChildren(...lines.map((it) => element("p", {}, it)));
    } catch (error) {
      this.rows.replaceChildren();
      this.summary.replaceChildren(
        element("p", { className: "haloscope-warning" }, messageOf(error)),
      );
    }
  }

  private async students(folders: string): Promise<Student[]> {
    const known = await this.session?.catch(() => null);
    if (!known || known.isDisposed) {
      this.session = startAside(this.sessions);
    }
    return (await ask<Student[]>((await this.session)?.kernel, { ask: "class", folders })).answer;
  }
}

/** The row of buttons and sliders above a viewer. They change its layer. */

import { button, element } from "../dom";
import { Layer, Outline, Region } from "./scene";
import { clamp } from "./viewport";

const FRAME_MILLISECONDS = 160;
const PLANES = [
  [0, 1],
  [0, 2],
  [1, 2],
];

export interface Actions {
  /** `isElsewhere` if the picture must be framed anew. */
  change(isElsewhere: boolean): void;
  zoomBy(factor: number): void;
  fitScale(isOn: boolean): void;
  /** The block that the user has last pointed at. */
  pointedBlock(): number;
}

export function wholeOf(outline: Outline, layer: Layer): Region {
  if (!outline.live) {
    return outline.frames[0].region;
  }
  return layer.block === null ? outline.domain : outline.blocks[layer.block].held;
}

function labelled(...parts: (Node | string)[]): HTMLElement {
  return element("label", {}, ...parts);
}

function slider(name: string, [min, max]: number[], value: number, move: (to: number) => void) {
  const input = element("input", { type: "range", min: `${min}`, max: `${max}`, ariaLabel: name });
  input.valueAsNumber = value;
  input.oninput = () => move(input.valueAsNumber);
  return input;
}

function choice(name: string, options: string[], chosen: number, pick: (place: number) => void) {
  const select = element(
    "select",
    { ariaLabel: name },
    ...options.map((it) => element("option", {}, it)),
  );
  select.selectedIndex = chosen;
  select.onchange = () => pick(select.selectedIndex);
  return select;
}

function checkbox(name: string, checked: boolean, set: (isOn: boolean) => void): HTMLElement {
  const input = element("input", { type: "checkbox", checked, onchange: () => set(input.checked) });
  return labelled(input, name);
}

export class Controls {
  readonly node = element("div", { className: "haloscope-controls" });
  private ofLayer = element("span");
  private timer?: number;

  constructor(
    private outline: Outline,
    private layer: Layer,
    private actions: Actions,
  ) {
    this.node.append(
      button("+", () => actions.zoomBy(2), "Zoom in"),
      button("−", () => actions.zoomBy(0.5), "Zoom out"),
      button("Reset", () => actions.change(true), "Show what the cell asked for"),
      checkbox("Fit the scale", false, (isOn) => actions.fitScale(isOn)),
      this.ofLayer,
      ...(outline.frames.length > 1 ? this.player() : []),
    );
    this.update();
  }

  /** Only a live job has other slices, and ghosts. */
  update(): void {
    this.ofLayer.replaceChildren(
      ...(this.outline.live ? [...this.ghosts(), ...this.slices()] : []),
    );
  }

  pause(): void {
    window.clearInterval(this.timer);
    this.timer = undefined;
  }

  private reframe(change: Partial<Layer>): void {
    const { layer, outline } = this;
    const { start, end } = wholeOf(outline, Object.assign(layer, change));
    layer.cut = layer.cut.map((index, axis) => clamp(index, start[axis], end[axis] - 1));
    this.update();
    this.actions.change(true);
  }

  private ghosts(): Node[] {
    const { blocks } = this.outline;
    if (blocks.every((it) => JSON.stringify(it.held) === JSON.stringify(it.owned))) {
      return [];
    }
    const { block } = this.layer;
    const toggle = (isOn: boolean) =>
      this.reframe({ block: isOn ? this.actions.pointedBlock() : null });
    const ranks = blocks.map((it) => `of rank ${it.rank}`);
    const which =
      block === null ? [] : [choice("Block", ranks, block, (it) => this.reframe({ block: it }))];
    return [checkbox("Ghosts", block !== null, toggle), ...which];
  }

  private slices(): Node[] {
    const { layer, outline } = this;
    const { names } = outline.style;
    const { start, end } = wholeOf(outline, layer);
    const cuts = [0, 1, 2].filter(
      (axis) => !layer.axes.includes(axis) && end[axis] - start[axis] > 1,
    );
    const sliders = cuts.map((axis) => {
      const said = () => `${names[axis]} = ${layer.cut[axis] + outline.shift[axis]}`;
      const readout = element("output", {}, said());
      const move = (to: number) => {
        layer.cut[axis] = to;
        readout.value = said();
        this.actions.change(false);
      };
      return labelled(
        slider(`Slice along ${names[axis]}`, [start[axis], end[axis] - 1], layer.cut[axis], move),
        readout,
      );
    });
    if (outline.dims < 3 || layer.axes.length < 2) {
      return sliders;
    }
    const planes = PLANES.map((axes) => axes.map((axis) => names[axis]).join("–"));
    const chosen = PLANES.findIndex((axes) => axes.join() === layer.axes.join());
    return [
      choice("Plane", planes, chosen, (it) => this.reframe({ axes: PLANES[it] })),
      ...sliders,
    ];
  }

  private player(): Node[] {
    const { layer, outline } = this;
    const show = (frame: number) => {
      layer.frame = pass.valueAsNumber = frame;
      this.actions.change(false);
    };
    const pass = slider("Pass", [0, outline.frames.length - 1], layer.frame, show);
    const play = button("Play", () => {
      if (this.timer === undefined) {
        this.timer = window.setInterval(
          () => show((layer.frame + 1) % outline.frames.length),
          FRAME_MILLISECONDS,
        );
      } else {
        this.pause();
      }
      play.textContent = this.timer === undefined ? "Play" : "Pause";
    });
    return [play, pass];
  }
}

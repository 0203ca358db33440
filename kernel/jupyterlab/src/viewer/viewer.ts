/** An array to move about in. It fetches only what is on the screen, and no finer than it shows. */

import { element, messageOf } from "../dom";
import { Controls, wholeOf } from "./controls";
import { Painter, plotWithin } from "./painter";
import { Scale } from "./scale";
import { Cell, Index, Layer, Outline, Scene, Tile } from "./scene";
import { Viewport } from "./viewport";

/** A bin of a plane is at least so many pixels wide and high. */
const BIN_PIXELS = 2;
/** A pointer that moves further is dragging, and not clicking. */
const SLOP = 4;
const KEYS: Record<string, number[]> = {
  ArrowLeft: [60, 0],
  ArrowRight: [-60, 0],
  ArrowUp: [0, 60],
  ArrowDown: [0, -60],
};
const GUIDE = "Ctrl + wheel zooms, and dragging moves.";
const MOVED_ON = "The job has moved on, so this is the picture as it was taken.";

/** Runs `work` one at a time. Calls that come meanwhile make one more run. */
function latest(work: () => Promise<void>): () => Promise<void> {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    while (isWanted && !isRunning) {
      [isRunning, isWanted] = [true, false];
      await work().finally(() => (isRunning = false));
    }
  };
}

function firstLayer({ frames, block, style }: Outline): Layer {
  return { frame: 0, block, axes: style.axes, cut: [...frames[0].region.start] };
}

export class Viewer {
  readonly node = element("div", { className: "haloscope-viewer" });
  private canvas = element("canvas", { tabIndex: 0, role: "img" });
  private title = element("div", { className: "haloscope-viewer-title" });
  private readout = element("div", { className: "haloscope-readout", role: "status" });
  private controls: Controls;
  private resizes = new ResizeObserver(() => this.refresh());

  private layer: Layer;
  private viewport!: Viewport;
  /** The layer's first tile, which fills in while the picture moves, and its latest. */
  private tiles: Tile[] = [];
  /** The layer that they are of. */
  private tiled = "";
  /** Frames that cannot change, once fetched. */
  private kept = new Map<number, Tile>();
  private fitsScale = false;
  private pointed: Index | null = null;
  private pointedRank?: number;

  constructor(
    private scene: Scene,
    private outline: Outline,
    private run: (cell: string) => void,
  ) {
    this.layer = firstLayer(outline);
    this.controls = new Controls(outline, this.layer, {
      change: (isElsewhere) => this.refresh(isElsewhere),
      zoomBy: (factor) => this.move(() => this.viewport.zoomBy(factor)),
      fitScale: (isOn) => this.move(() => (this.fitsScale = isOn)),
      pointedBlock: () =>
        Math.max(
          outline.blocks.findIndex((it) => it.rank === this.pointedRank),
          0,
        ),
    });
    this.node.classList.toggle("haloscope-line", this.layer.axes.length === 1);
    this.node.dataset.lmSuppressShortcuts = "true";
    const caption = element("div", { className: "haloscope-caption" }, this.title, this.readout);
    this.node.append(this.controls.node, caption, this.canvas);
    this.listen();
    this.guide();
    this.resizes.observe(this.canvas);
  }

  dispose(): void {
    this.resizes.disconnect();
    this.controls.pause();
  }

  paint(): void {
    const { outline, layer, viewport, tiles, pointed } = this;
    const finest = tiles.at(-1);
    if (!finest) {
      return;
    }
    const { style } = outline;
    const scale =
      style.range && !this.fitsScale ? new Scale(style, style.range) : Scale.around(style, finest);
    const numbers = new Painter(this.canvas, {
      outline,
      layer,
      viewport,
      scale,
      tiles,
      pointed,
    }).paint();
    const { start, end } = viewport.visible(layer);
    const range = (axis: number) =>
      `${style.names[axis]} ${start[axis] + outline.shift[axis]} to ${end[axis] - 1 + outline.shift[axis]}`;
    this.canvas.ariaLabel = `${outline.array}, ${layer.axes.map(range).join(", ")}${numbers ? ", with numbers" : ""}`;
  }

  private move(change: () => unknown): void {
    change();
    this.refresh();
  }

  private refresh(isElsewhere = false): void {
    const { canvas, layer, outline } = this;
    const plot = plotWithin(canvas.clientWidth, canvas.clientHeight, layer.axes.length === 1);
    // A notebook hides the cells that are out of sight.
    if (plot.width <= 0) {
      return;
    }
    if (isElsewhere || !this.viewport) {
      const whole = wholeOf(outline, layer);
      const isAsAsked =
        layer.block === outline.block && layer.axes.join() === outline.style.axes.join();
      this.viewport = new Viewport(
        layer.axes,
        isAsAsked ? outline.frames[0].region : whole,
        whole,
        plot,
      );
    }
    this.viewport.plot = plot;
    // Another layer's tiles stay as they were drawn, until this one's have come.
    if (this.tiled === JSON.stringify(layer)) {
      this.paint();
    }
    this.node.ariaBusy = "true";
    this.fetchTile().catch((error) => this.say(messageOf(error)));
  }

  private fetchTile = latest(async () => {
    const { outline, viewport } = this;
    const layer = structuredClone(this.layer);
    const most = [1, 1, 1];
    const pixels = [viewport.plot.width, viewport.plot.height];
    layer.axes.forEach((axis, nth) => (most[axis] = Math.ceil(pixels[nth] / BIN_PIXELS)));
    const tile =
      this.kept.get(layer.frame) ?? (await this.scene.tile(layer, viewport.visible(layer), most));
    if (!tile.live) {
      this.kept.set(layer.frame, tile);
      if (outline.live) {
        return this.freeze();
      }
    }
    const name = JSON.stringify(layer);
    if (name === JSON.stringify(this.layer)) {
      this.tiles = name === this.tiled && tile.live ? [this.tiles[0], tile] : [tile];
      this.tiled = name;
      this.title.textContent = outline.live ? outline.array : outline.frames[layer.frame].title;
      this.paint();
      this.node.ariaBusy = "false";
    }
  });

  /** Goes back to the picture that the cell took, which is all that is left of that moment. */
  private freeze(): void {
    this.outline.live = false;
    Object.assign(this.layer, firstLayer(this.outline));
    this.tiled = "";
    this.controls.update();
    this.guide();
    this.refresh(true);
  }

  private say(...parts: (Node | string)[]): void {
    this.readout.replaceChildren(...parts);
  }

  private guide(): void {
    const { live, frames } = this.outline;
    this.say(live || frames.length > 1 ? GUIDE : `${GUIDE} ${MOVED_ON}`);
  }

  private describe(at: Index, cell: Cell): void {
    const { array, dims } = this.outline;
    const name = cell.element ?? array;
    const isOwn = cell.element === null || !/[^\w:%.]/.test(array) || cell.why !== null;
    const value = cell.value === null ? "" : ` = ${cell.value}`;
    const place = `${cell.ghost ? "ghost " : ""}at (${at.slice(0, dims).join(", ")}) on rank ${cell.rank}`;
    const more = cell.why
      ? " Click for %why."
      : cell.value === null
        ? " Its own value was not kept."
        : "";
    this.say(
      element("code", {}, (isOwn ? name : array) + value),
      ` ${place}${isOwn ? "" : `, beside ${name}`}.${more}`,
    );
  }

  private async cellAt(at: Index | null): Promise<Cell | null> {
    const cell = at && (await this.scene.cell(this.layer, at));
    if (cell && !cell.live && this.outline.live) {
      this.freeze();
      return null;
    }
    return cell;
  }

  private fetchCell = latest(async () => {
    const at = this.pointed;
    const cell = await this.cellAt(at);
    if (at && cell && at === this.pointed) {
      this.pointedRank = cell.rank;
      this.describe(at, cell);
    } else if (at === this.pointed) {
      this.guide();
    }
  });

  private point(at: Index | null): void {
    if (at?.join() !== this.pointed?.join() && this.tiled === JSON.stringify(this.layer)) {
      this.pointed = at;
      this.paint();
      this.fetchCell().catch((error) => this.say(messageOf(error)));
    }
  }

  private listen(): void {
    const { canvas } = this;
    const where = (event: MouseEvent) => [event.offsetX, event.offsetY];
    let held: { from: number[]; hasMoved: boolean } | null = null;
    canvas.onpointerdown = (event) => {
      if (event.button === 0) {
        held = { from: where(event), hasMoved: false };
        canvas.setPointerCapture(event.pointerId);
      }
    };
    canvas.onpointermove = (event) => {
      const by = where(event).map((pixel, nth) => pixel - (held?.from[nth] ?? pixel));
      if (held && (held.hasMoved || Math.hypot(...by) > SLOP)) {
        held = { from: where(event), hasMoved: true };
        this.move(() => this.viewport.drag(by));
      } else {
        this.point(this.viewport.cellAt(where(event), this.layer));
      }
    };
    canvas.onpointerup = (event) => {
      if (held && !held.hasMoved) {
        this.cellAt(this.viewport.cellAt(where(event), this.layer)).then(
          (cell) => cell?.why && this.run(cell.why),
          (error) => this.say(messageOf(error)),
        );
      }
      held = null;
    };
    canvas.onpointercancel = () => (held = null);
    canvas.onpointerleave = () => this.point(null);
    // A bare wheel is left to scroll the notebook.
    const onWheel = (event: WheelEvent) => {
      if (event.ctrlKey || event.metaKey) {
        event.preventDefault();
        const pixels = event.deltaY * (event.deltaMode === event.DOM_DELTA_PIXEL ? 1 : 30);
        this.move(() => this.viewport.zoomBy(2 ** (-pixels / 150), where(event)));
      }
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    canvas.onkeydown = (event) => {
      const [by, factor] = [KEYS[event.key], { "+": 2, "=": 2, "-": 0.5 }[event.key]];
      if (by || factor) {
        event.preventDefault();
        this.move(() => (factor ? this.viewport.zoomBy(factor) : this.viewport.drag(by)));
      }
    };
  }
}

/** Draws tiles on a canvas, in the theme's colours. */

import { fitted, INFINITE, NOT_A_NUMBER, Scale, ticks } from "./scale";
import { binCount, Index, Layer, Outline, Region, Tile } from "./scene";
import { Box, clamp, Viewport } from "./viewport";

const MARGIN = { left: 72, right: 104, top: 8, bottom: 40 };
const LETTER_WIDTH = 7;
const FEWEST_LETTERS = 6;
const FRACTIONS = [0, 0.25, 0.5, 0.75, 1];
const SYMBOLS: Record<string, string> = { minimum: "▽", maximum: "△" };

export interface Picture {
  outline: Outline;
  layer: Layer;
  viewport: Viewport;
  scale: Scale;
  /** Each is drawn over those before it. */
  tiles: Tile[];
  pointed: Index | null;
}

export function plotWithin(width: number, height: number, isLine: boolean): Box {
  const { left, top, right, bottom } = MARGIN;
  return { left, top, width: width - left - (isLine ? 16 : right), height: height - top - bottom };
}

function css([red, green, blue]: number[]): string {
  return `rgb(${red},${green},${blue})`;
}

export class Painter {
  private pen: CanvasRenderingContext2D;
  private theme: CSSStyleDeclaration;

  constructor(
    canvas: HTMLCanvasElement,
    private picture: Picture,
  ) {
    const ratio = window.devicePixelRatio;
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
    this.theme = getComputedStyle(canvas);
    this.pen = canvas.getContext("2d")!;
    this.pen.scale(ratio, ratio);
    this.pen.font = `12px ${this.theme.fontFamily}`;
    this.pen.textBaseline = "middle";
  }

  /** Returns how many numbers it has written. */
  paint(): number {
    const { pen } = this;
    const { viewport, tiles, layer } = this.picture;
    const { left, top, width, height } = viewport.plot;
    const [isLine, finest] = [layer.axes.length === 1, tiles.at(-1)];
    pen.save();
    pen.rect(left, top, width, height);
    pen.clip();
    let written: number;
    if (isLine) {
      written = finest ? this.line(finest) : 0;
    } else {
      tiles.forEach((tile) => this.plane(tile));
      written = finest ? this.numbers(finest) : 0;
      this.blocks(written === 0);
      this.marks(written > 0);
    }
    pen.restore();
    this.axes();
    this.legend(isLine);
    return written;
  }

  private text(
    text: string,
    x: number,
    y: number,
    align: CanvasTextAlign,
    colour = this.theme.color,
  ): void {
    [this.pen.textAlign, this.pen.fillStyle] = [align, colour];
    this.pen.fillText(text, x, y);
  }

  /** One that the edge would cut is left out, since the rest of it reads as another number. */
  private number(text: string, x: number, y: number, colour?: string): void {
    const { left, width } = this.picture.viewport.plot;
    const half = this.pen.measureText(text).width / 2;
    if (x - half >= left && x + half <= left + width) {
      this.text(text, x, y, "center", colour);
    }
  }

  /** White on a dark patch, which reads on any colour. */
  private label(text: string, x: number, y: number, align: "left" | "center"): void {
    const { width } = this.pen.measureText(text);
    this.pen.fillStyle = "#0009";
    this.pen.fillRect(x - 3 - (align === "left" ? 0 : width / 2), y - 8, width + 6, 16);
    this.text(text, x, y, align, "#fff");
  }

  private frame({ left, top, width, height }: Box, dashes: number[] = []): void {
    this.pen.setLineDash(dashes);
    for (const [strokeStyle, lineWidth] of [
      ["#0008", 3],
      ["#fff", 1],
    ]) {
      Object.assign(this.pen, { strokeStyle, lineWidth }).strokeRect(left, top, width, height);
    }
    this.pen.setLineDash([]);
  }

  private plane(tile: Tile): void {
    const { viewport, scale, layer } = this.picture;
    const [columns, rows] = layer.axes.map((axis) => binCount(tile, axis));
    const image = new ImageData(columns, rows);
    tile.values.forEach((value, at) => {
      const pixel = 4 * ((rows - 1 - Math.floor(at / columns)) * columns + (at % columns));
      image.data.set(scale.colour(value), pixel);
      image.data[pixel + 3] = 255 * tile.isFilled[at];
    });
    const bitmap = new OffscreenCanvas(columns, rows);
    bitmap.getContext("2d")!.putImageData(image, 0, 0);
    // The last bin of a row or a column may stand for fewer cells than the others.
    const { start, end } = tile.region;
    const [across, up] = layer.axes.map((axis) => (end[axis] - start[axis]) / tile.bin[axis]);
    const { left, top, width, height } = viewport.box(tile.region);
    this.pen.imageSmoothingEnabled = false;
    this.pen.drawImage(bitmap, 0, rows - up, across, up, left, top, width, height);
  }

  private isCut({ start, end }: Region): boolean {
    const { axes, cut } = this.picture.layer;
    return cut.every(
      (index, axis) => axes.includes(axis) || (index >= start[axis] && index < end[axis]),
    );
  }

  private blocks(hasLabels: boolean): void {
    const { outline, layer, viewport } = this.picture;
    const { plot } = viewport;
    const shown = layer.block === null ? outline.blocks : [outline.blocks[layer.block]];
    for (const { rank, owned } of shown.filter((block) => this.isCut(block.owned))) {
      const box = viewport.box(owned);
      if (Math.min(box.width, box.height) >= 6) {
        this.frame(box, layer.block === null ? [] : [6, 4]);
      }
      const [left, top] = [Math.max(box.left, plot.left), Math.max(box.top, plot.top)];
      if (hasLabels && box.left + box.width - left > 60 && box.top + box.height - top > 24) {
        this.label(`rank ${rank}`, left + 5, top + 10, "left");
      }
    }
  }

  private numbers(tile: Tile): number {
    const { viewport, scale, layer } = this.picture;
    const [across, up] = layer.axes;
    const letters = Math.floor((viewport.pixelsPerCell(0) - 6) / LETTER_WIDTH);
    if (
      letters < FEWEST_LETTERS ||
      viewport.pixelsPerCell(1) < 16 ||
      tile.bin.some((size) => size > 1)
    ) {
      return 0;
    }
    const [{ start }, columns] = [tile.region, binCount(tile, across)];
    tile.values.forEach((value, at) => {
      const x = viewport.toPixel(0, start[across] + (at % columns) + 0.5);
      const y = viewport.toPixel(1, start[up] + Math.floor(at / columns) + 0.5);
      const [red, green, blue] = scale.colour(value);
      const isLight = 0.3 * red + 0.6 * green + 0.1 * blue > 130;
      if (tile.isFilled[at]) {
        this.number(fitted(value, letters), x, y, isLight ? "#000" : "#fff");
      }
    });
    return tile.values.length;
  }

  private marks(hasNumbers: boolean): void {
    const { outline, viewport, pointed } = this.picture;
    const regionOf = (cell: Index) => ({ start: cell, end: cell.map((index) => index + 1) });
    for (const { name, cell } of outline.style.marks.filter((it) =>
      this.isCut(regionOf(it.cell)),
    )) {
      const { left, top, width, height } = viewport.box(regionOf(cell));
      const [x, y] = hasNumbers
        ? [left + width - 9, top + 9]
        : [left + width / 2, top + height / 2];
      this.label(SYMBOLS[name] ?? "◯", x, y, "center");
    }
    if (pointed) {
      this.frame(viewport.box(regionOf(pointed)));
    }
  }

  private heightOf(fraction: number): number {
    const { top, height } = this.picture.viewport.plot;
    const inset = this.picture.layer.axes.length === 1 ? 22 : 0;
    return top + inset + (1 - clamp(fraction, -1, 2)) * (height - 2 * inset);
  }

  private upright(x: number, colour: string, thickness: number): void {
    const { top, height } = this.picture.viewport.plot;
    this.pen.fillStyle = colour;
    this.pen.fillRect(x - thickness / 2, top, thickness, height);
  }

  /** Through both extremes of each bin, so that no spike is lost. */
  private line(tile: Tile): number {
    const { pen } = this;
    const { viewport, scale, layer, outline, pointed } = this.picture;
    const [axis] = layer.axes;
    const blocks = layer.block === null ? outline.blocks : [outline.blocks[layer.block]];
    for (const { owned } of blocks.filter((block) => this.isCut(block.owned))) {
      [owned.start, owned.end].forEach((it) =>
        this.upright(viewport.toPixel(0, it[axis]), "#8886", 1),
      );
    }
    if (pointed) {
      this.upright(
        viewport.toPixel(0, pointed[axis] + 0.5),
        "#8883",
        Math.max(viewport.pixelsPerCell(0), 1),
      );
    }
    const hasNumbers = tile.bin[axis] === 1 && viewport.pixelsPerCell(0) >= 10 * LETTER_WIDTH;
    let path = new Path2D();
    const paths = [path];
    tile.isFilled.forEach((isFilled, at) => {
      const x = viewport.toPixel(0, tile.region.start[axis] + (at + 0.5) * tile.bin[axis]);
      for (const value of new Set(tile.values.subarray(2 * at, 2 * at + 2))) {
        const fraction = isFilled ? scale.fraction(value) : NaN;
        const y = this.heightOf(Number.isFinite(fraction) ? fraction : 0.5);
        if (!Number.isFinite(value)) {
          this.upright(x, css(Number.isNaN(value) ? NOT_A_NUMBER : INFINITE), 2);
        }
        if (Number.isFinite(fraction)) {
          path.lineTo(x, y);
          // A value with no neighbour still shows.
          path.lineTo(x + 0.1, y);
        } else {
          paths.push((path = new Path2D()));
        }
        if (hasNumbers && isFilled) {
          this.number(fitted(value, 9), x, y - 12);
        }
      }
    });
    const strokeStyle = this.theme.getPropertyValue("--jp-brand-color1");
    Object.assign(pen, { strokeStyle, lineWidth: 2, lineCap: "round", lineJoin: "round" });
    paths.forEach((it) => pen.stroke(it));
    return hasNumbers ? tile.isFilled.length : 0;
  }

  private axes(): void {
    const { viewport, layer, outline } = this.picture;
    const { left, top, width, height } = viewport.plot;
    const { start, end } = viewport.visible(layer);
    Object.assign(this.pen, { strokeStyle: "#888", lineWidth: 1 }).strokeRect(
      left,
      top,
      width,
      height,
    );
    layer.axes.forEach((axis, nth) => {
      const shift = outline.shift[axis];
      const gap = (nth === 0 ? 64 : 30) / viewport.pixelsPerCell(nth);
      for (const index of ticks(start[axis] + shift, end[axis] + shift, gap)) {
        const pixel = viewport.toPixel(nth, index - shift + 0.5);
        if (nth === 0 && pixel >= left && pixel <= left + width) {
          this.text(String(index), pixel, top + height + 12, "center");
        } else if (nth === 1 && pixel >= top && pixel <= top + height) {
          this.text(String(index), left - 6, pixel, "right");
        }
      }
      const [x, y] = nth === 0 ? [left + width / 2, top + height + 30] : [8, top + height / 2];
      this.text(outline.style.names[axis], x, y, "center");
    });
  }

  /** A plane's colour bar, or the values on a line's upright axis. */
  private legend(isLine: boolean): void {
    const { scale, viewport } = this.picture;
    const { left, top, width, height } = viewport.plot;
    for (let row = 0; row < height && !isLine; row++) {
      this.pen.fillStyle = css(scale.shade(1 - row / height));
      this.pen.fillRect(left + width + 12, top + row, 14, 1.5);
    }
    for (const fraction of FRACTIONS) {
      const x = isLine ? left - 6 : left + width + 31;
      this.text(scale.labelAt(fraction), x, this.heightOf(fraction), isLine ? "right" : "left");
    }
  }
}

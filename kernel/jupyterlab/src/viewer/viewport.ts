/** Which cells are on the screen, and where. A cell `i` covers the positions from `i` to `i + 1`. */

import { Index, Layer, Region } from "./scene";

/** At the closest zoom, about this many pixels across and up show one cell. */
const LARGEST_CELL = [110, 48];
/** A field that is longer than this is stretched to fill the plot. */
const MOST_ASPECT = 3;

export interface Box {
  left: number;
  top: number;
  width: number;
  height: number;
}

export class Viewport {
  private zoom = 1;
  private centre: number[];

  /** `home` is shown at first, and nothing beyond `whole` ever. */
  constructor(
    readonly axes: number[],
    private home: Region,
    private whole: Region,
    public plot: Box,
  ) {
    this.centre = axes.map((axis) => (home.start[axis] + home.end[axis]) / 2);
  }

  private pixels(nth: number): number {
    return nth === 0 ? this.plot.width : this.plot.height;
  }

  /** The spans that just hold `region`, with square cells unless it is long and thin. */
  private fitted(region: Region): number[] {
    const sizes = this.axes.map((axis) => region.end[axis] - region.start[axis]);
    if (Math.max(...sizes) > MOST_ASPECT * Math.min(...sizes)) {
      return sizes;
    }
    const cellsPerPixel = Math.max(...sizes.map((size, nth) => size / this.pixels(nth)));
    return sizes.map((_, nth) => cellsPerPixel * this.pixels(nth));
  }

  private limits(nth: number): { home: number; least: number; most: number } {
    const home = this.fitted(this.home)[nth];
    const least = Math.min(home, this.pixels(nth) / LARGEST_CELL[nth]);
    return { home, least, most: Math.max(home, this.fitted(this.whole)[nth]) };
  }

  span(nth: number): number {
    const { home, least, most } = this.limits(nth);
    return clamp(home / this.zoom, least, most);
  }

  start(nth: number): number {
    return this.centre[nth] - this.span(nth) / 2;
  }

  pixelsPerCell(nth: number): number {
    return this.pixels(nth) / this.span(nth);
  }

  /** The second axis runs upwards. */
  toPixel(nth: number, position: number): number {
    const along = (position - this.start(nth)) * this.pixelsPerCell(nth);
    return nth === 0 ? this.plot.left + along : this.plot.top + this.plot.height - along;
  }

  toPosition(nth: number, pixel: number): number {
    const along = nth === 0 ? pixel - this.plot.left : this.plot.top + this.plot.height - pixel;
    return this.start(nth) + along / this.pixelsPerCell(nth);
  }

  /** The pixels that a region covers in a plane. */
  box({ start, end }: Region): Box {
    const [across, up] = this.axes;
    const [left, top] = [this.toPixel(0, start[across]), this.toPixel(1, end[up])];
    const [right, bottom] = [this.toPixel(0, end[across]), this.toPixel(1, start[up])];
    return { left, top, width: right - left, height: bottom - top };
  }

  /** Null outside the plot or the field. */
  cellAt(point: number[], layer: Layer): Index | null {
    const cell = [...layer.cut];
    this.axes.forEach((axis, nth) => (cell[axis] = Math.floor(this.toPosition(nth, point[nth]))));
    const { start, end } = this.visible(layer);
    return this.axes.every((axis) => cell[axis] >= start[axis] && cell[axis] < end[axis])
      ? cell
      : null;
  }

  visible(layer: Layer): Region {
    const [start, end] = [[...layer.cut], layer.cut.map((index) => index + 1)];
    this.axes.forEach((axis, nth) => {
      start[axis] = Math.max(Math.floor(this.start(nth)), this.whole.start[axis]);
      end[axis] = Math.min(Math.ceil(this.start(nth) + this.span(nth)), this.whole.end[axis]);
    });
    return { start, end };
  }

  /** The position under `point` stays there. */
  zoomBy(
    factor: number,
    point = this.axes.map((_, nth) => this.toPixel(nth, this.centre[nth])),
  ): void {
    const held = this.axes.map((_, nth) => this.toPosition(nth, point[nth]));
    const limits = this.axes.map((_, nth) => this.limits(nth));
    const widest = Math.min(...limits.map((it) => it.home / it.most));
    this.zoom = clamp(
      this.zoom * factor,
      widest,
      Math.max(...limits.map((it) => it.home / it.least)),
    );
    this.moveBy(held.map((position, nth) => position - this.toPosition(nth, point[nth])));
  }

  /** The field follows a pointer that has moved by so many pixels. */
  drag(by: number[]): void {
    this.moveBy(
      this.axes.map((_, nth) => ((nth === 0 ? -1 : 1) * by[nth]) / this.pixelsPerCell(nth)),
    );
  }

  private moveBy(cells: number[]): void {
    this.centre = this.axes.map((axis, nth) => {
      const [start, end] = [this.whole.start[axis], this.whole.end[axis]];
      const half = Math.min(this.span(nth), end - start) / 2;
      return clamp(this.centre[nth] + cells[nth], start + half, end - half);
    });
  }
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

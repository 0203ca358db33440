/** How numbers become places on a scale, colours and labels. */

import { Style, Tile } from "./scene";
import { clamp } from "./viewport";

// As in the still pictures.
export const NOT_A_NUMBER = [255, 0, 200];
export const INFINITE = [255, 60, 0];
const UNPLACED = [150, 150, 150];

export class Scale {
  private low: number;
  private high: number;

  constructor(
    private style: Style,
    [low, high]: [number, number],
  ) {
    if (style.scale === "diverging") {
      high = Math.max(Math.abs(low), Math.abs(high));
      low = -high;
    }
    [this.low, this.high] = [this.warped(low), this.warped(high)];
    if (!(this.low < this.high)) {
      const room = Math.abs(this.low) / 10 || 1;
      [this.low, this.high] = [this.low - room, this.high + room];
    }
  }

  static around(style: Style, tile: Tile): Scale {
    let [low, high] = [Infinity, -Infinity];
    const perBin = tile.values.length / tile.isFilled.length;
    tile.values.forEach((value, at) => {
      const isPlaced = Number.isFinite(value) && (style.scale !== "log" || value > 0);
      if (isPlaced && tile.isFilled[Math.floor(at / perBin)]) {
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    });
    return new Scale(style, low <= high ? [low, high] : [1, 1]);
  }

  private warped(value: number): number {
    return this.style.scale === "log" ? Math.log10(value) : value;
  }

  /** From 0 to 1 between the ends. Not finite for a value that has no place. */
  fraction(value: number): number {
    // Halved, so that ends near the largest number do not overflow.
    return (this.warped(value) / 2 - this.low / 2) / (this.high / 2 - this.low / 2);
  }

  valueAt(fraction: number): number {
    const warped = this.low * (1 - fraction) + this.high * fraction;
    return this.style.scale === "log" ? 10 ** warped : warped;
  }

  /** With enough digits to tell it from the next label. */
  labelAt(fraction: number): string {
    const [value, step] = [
      this.valueAt(fraction),
      this.valueAt(fraction + 0.25) - this.valueAt(fraction),
    ];
    const digits = Math.ceil(Math.log10(Math.abs(value / step) || 1)) + 2;
    return short(value, clamp(digits, 3, 8));
  }

  colour(value: number): number[] {
    if (!Number.isFinite(value)) {
      return Number.isNaN(value) ? NOT_A_NUMBER : INFINITE;
    }
    const fraction = this.fraction(value);
    return Number.isFinite(fraction) ? this.shade(fraction) : UNPLACED;
  }

  shade(fraction: number): number[] {
    const { palette } = this.style;
    return palette[Math.round(clamp(fraction, 0, 1) * (palette.length - 1))];
  }
}

export function short(value: number, digits: number): string {
  if (!Number.isFinite(value)) {
    return String(value).replace("Infinity", "inf");
  }
  const [rounded, size] = [Number(value.toPrecision(digits)), Math.abs(value)];
  // Zeros in the place of digits that were rounded away would read as exact.
  const isPlain =
    size === 0 || (size >= 1e-3 && size < 10 ** (rounded === value ? Math.max(digits, 6) : digits));
  return isPlain ? String(rounded) : rounded.toExponential().replace("e+", "e");
}

/** With as many digits as `letters` have room for. */
export function fitted(value: number, letters: number): string {
  const forms = [15, 9, 8, 7, 6, 5, 4, 3, 2].map((digits) => short(value, digits));
  return forms.find((text) => text.length <= letters) ?? "…";
}

/** Round indices from `start` up to `end`, at least `gap` apart. */
export function ticks(start: number, end: number, gap: number): number[] {
  const power = 10 ** Math.floor(Math.log10(Math.max(gap, 1)));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= gap) ?? 10);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.ceil(end / step) - first }, (_, nth) => (first + nth) * step);
}

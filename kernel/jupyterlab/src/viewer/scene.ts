/** The kernel's side of a viewer: `kernel/arrays/src/scene.rs` gives these answers. */

import { ask, Connection, Reply } from "../kernel";

/** Along x, y and z. */
export type Index = number[];

/** From `start` up to but not including `end`, in global indices. */
export interface Region {
  start: Index;
  end: Index;
}

export interface Style {
  axes: number[];
  names: string[];
  scale: "linear" | "log" | "diverging";
  palette: number[][];
  range: [number, number] | null;
  marks: { name: string; cell: Index }[];
}

export interface Outline {
  style: Style;
  array: string;
  dims: number;
  domain: Region;
  /** What to add to a global index for the one on the axes. */
  shift: Index;
  blocks: { rank: number; owned: Region; held: Region }[];
  block: number | null;
  frames: { title: string; region: Region }[];
  live: boolean;
}

/** Which numbers are on show. */
export interface Layer {
  frame: number;
  /** One block alone, with its ghosts. */
  block: number | null;
  /** Across, and in a plane also up. */
  axes: number[];
  /** Where the other axes are cut. */
  cut: Index;
}

export interface Tile {
  region: Region;
  /** Cells per bin. */
  bin: Index;
  live: boolean;
  /** One for each bin of a plane; the least and the greatest for each bin of a line. */
  values: Float64Array;
  isFilled: Uint8Array;
}

export interface Cell {
  value: string | null;
  rank: number;
  element: string | null;
  ghost: boolean;
  live: boolean;
  why: string | null;
}

export class Scene {
  constructor(
    private name: string,
    private kernel: () => Connection,
  ) {}

  async outline(): Promise<Outline> {
    return (await this.ask<Outline>({ wanted: "outline" })).answer;
  }

  /** With at most `most` bins along each axis. */
  async tile({ frame, block }: Layer, region: Region, most: Index): Promise<Tile> {
    const { answer, buffers } = await this.ask<Tile>({
      wanted: "tile",
      frame,
      block,
      region,
      most,
    });
    return {
      ...answer,
      values: new Float64Array(buffers[0]),
      isFilled: new Uint8Array(buffers[1]),
    };
  }

  /** Null where no rank has that cell. */
  async cell({ frame, block }: Layer, cell: Index): Promise<Cell | null> {
    return (await this.ask<Cell | null>({ wanted: "cell", frame, block, cell })).answer;
  }

  private ask<T>(fields: object): Promise<Reply<T>> {
    return ask<T>(this.kernel(), { ask: "scene", scene: this.name, ...fields });
  }
}

export function binCount(tile: Tile, axis: number): number {
  return Math.ceil((tile.region.end[axis] - tile.region.start[axis]) / tile.bin[axis]);
}

import { LabIcon } from "@jupyterlab/ui-components";

/** A block of cells in its halo. */
export const icon = new LabIcon({
  name: "haloscope:lab",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <rect class="jp-icon3" x="2" y="2" width="20" height="20" rx="2" style="fill:none" stroke="#616161" stroke-width="2" stroke-dasharray="3 2"/>
    <path class="jp-icon-brand1" fill="#2196f3" d="M6 6h5.5v5.5H6zM12.5 6H18v5.5h-5.5zM6 12.5h5.5V18H6zM12.5 12.5H18V18h-5.5z"/>
  </svg>`,
});

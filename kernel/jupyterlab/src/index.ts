import { debugging } from "./debugging";
import { editing } from "./editing";
import { labs } from "./labs";
import { reports } from "./reports";

export default [reports, editing, debugging, labs];

/** The languages that JupyterLab lacks, or knows without their comments. */

import { LanguageSupport, StreamLanguage, StreamParser } from "@codemirror/language";
import { fortran } from "@codemirror/legacy-modes/mode/fortran";
import { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { PathExt } from "@jupyterlab/coreutils";

export const MAGICS = "text/x-haloscope";
const FORTRAN = "text/x-haloscope-fortran";
const MAKEFILE = "text/x-haloscope-makefile";
const CPP = "text/x-c++src";

/** By a file's ending, in lower case. */
const ENDINGS: Record<string, string[]> = {
  [CPP]: ["hip", "cu", "cuh"],
  [FORTRAN]: ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08", "f18", "cuf"],
  [MAKEFILE]: ["mk"],
};
const OTHER_SOURCES = ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "rs", "py"];
/** A pattern for the ending of any file that has a program's lines. */
export const SOURCE_ENDING = `\\.(?:${[...ENDINGS[CPP], ...ENDINGS[FORTRAN], ...OTHER_SOURCES].join("|")})`;
export const SOURCE = new RegExp(`${SOURCE_ENDING}$`, "i");
const MAKEFILE_NAME = /^(GNUm|M|m)akefile$/;

/** Colours each line by the first of `rules` that matches, again and again. */
function byRules(
  name: string,
  rules: [RegExp, string | null][],
  atStart: [RegExp, string][],
): StreamParser<unknown> {
  return {
    name,
    languageData: { commentTokens: { line: "#" } },
    token(stream) {
      const isFirst = stream.string.slice(0, stream.pos).trim() === "";
      const rule = [...(isFirst ? atStart : []), ...rules].find(([pattern]) =>
        stream.match(pattern),
      );
      if (!rule) {
        stream.next();
      }
      return rule?.[1] ?? null;
    },
  };
}

const STRING: [RegExp, string] = [/^("[^"]*"|'[^']*')/, "string"];

const magics = byRules(
  "haloscope",
  [
    STRING,
    [/^ --?[a-z][\w-]*/i, "meta"],
    [/^(if|within|conserved|finite|absolute)\b(?![./])/, "keyword"],
    [/^\$(\w+|\{\w+\})/, "variableName.special"],
    [/^\d+(\.\d*)?(e[-+]?\d+)?\b/i, "number"],
    [/^\w[\w.-]*/, null],
  ],
  [
    [/^#.*/, "comment"],
    [/^(%%?\w*|!)/, "keyword"],
  ],
);

const makefile = byRules(
  "makefile",
  [STRING, [/^#.*/, "comment"], [/^\$([({][\w.-]+[)}]|[@<^*?])/, "variableName.special"]],
  [
    [/^[\w.]+(?=\s*[?+:]?=)/, "def"],
    [/^[^\s#:=][^#:=]*:/, "keyword"],
  ],
);

const CUDA_FORTRAN = /^(attributes|global|device|shared|constant|managed|pinned|syncthreads)\b/i;

const fortranWithComments: StreamParser<unknown> = {
  ...fortran,
  languageData: { commentTokens: { line: "!" } },
  token(stream, state) {
    const isInWord = /\w/.test(stream.string.charAt(stream.pos - 1));
    return !isInWord && stream.match(CUDA_FORTRAN) ? "keyword" : fortran.token(stream, state);
  },
};

export function addLanguages(languages: IEditorLanguageRegistry): void {
  const all: [string, string, StreamParser<unknown>][] = [
    ["Haloscope magics", MAGICS, magics],
    ["Fortran and CUDA Fortran", FORTRAN, fortranWithComments],
    ["Makefile", MAKEFILE, makefile],
  ];
  for (const [name, mime, parser] of all.filter(([name]) => !languages.findByName(name))) {
    languages.addLanguage({
      name,
      mime,
      support: new LanguageSupport(StreamLanguage.define(parser)),
    });
  }
}

/** Null for a file that JupyterLab itself knows as well. */
export function ownMimeTypeOf(path: string): string | null {
  const ending = PathExt.extname(path).slice(1).toLowerCase();
  const own = Object.keys(ENDINGS).find((mime) => ENDINGS[mime].includes(ending));
  return own ?? (MAKEFILE_NAME.test(PathExt.basename(path)) ? MAKEFILE : null);
}

export function mimeTypeOf(path: string, languages: IEditorLanguageRegistry): string {
  return ownMimeTypeOf(path) ?? [languages.findByFileName(path)?.mime ?? "text/plain"].flat()[0];
}

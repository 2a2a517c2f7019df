// Puts a plain sentence ahead of the compiler's error, and offers a correction that it accepts.
import type { Action, Diagnostic } from "@codemirror/lint";

import { replace } from "./rewrite";
import { postProgram } from "./server";

/** Lines count from 1. The compiler may report the slip on any line of `noticedFrom` to `noticedTo`. */
interface Slip {
  sentence: string;
  line: number;
  isCorrected: boolean;
  noticedFrom: number;
  noticedTo: number;
}

interface Corrections {
  /** With every certain correction made, on the same lines. */
  code: string;
  slips: Slip[];
}

const LONGEST_LABEL = 80;
const lineAt = (code: string, offset: number) => code.slice(0, offset).split("\n").length;

export async function withSlips(
  error: Diagnostic,
  code: string,
  recheck: (code: string) => Promise<Diagnostic[]>,
): Promise<Diagnostic> {
  const corrections = await postProgram<Corrections>("slips", code);
  const line = lineAt(code, error.from);
  const slips = corrections?.slips.filter((each) => each.noticedFrom <= line && line <= each.noticedTo);
  if (!corrections || !slips?.length) return error;
  const message = [...new Set(slips.map(({ sentence }) => sentence)), error.message].join("\n");
  if (!slips.every(({ isCorrected }) => isCorrected)) return { ...error, message };

  const changed = [...new Set(slips.map((each) => each.line))];
  const isStillWrong = (await recheck(corrections.code)).some(
    ({ severity, from }) =>
      severity === "error" && [line, ...changed].includes(lineAt(corrections.code, from)),
  );
  return { ...error, message, actions: isStillWrong ? [] : [quickFix(code, corrections, changed)] };
}

/** It changes only the lines that the message speaks of. */
function quickFix(code: string, corrections: Corrections, changed: number[]): Action {
  const corrected = corrections.code.split("\n");
  const lines = code.split("\n").map((text, at) => (changed.includes(at + 1) ? corrected[at] : text));
  const shown = changed.map((line) => corrected[line - 1].trim()).join(" ");
  return {
    name: shown.length > LONGEST_LABEL ? "Correct it" : `Write: ${shown}`,
    apply: (view) => replace(view, code, lines.join("\n")),
  };
}

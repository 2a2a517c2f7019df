// Turns the compiler's messages into ranges of the program's text.
import type { Diagnostic } from "@codemirror/lint";
import type { Text } from "@codemirror/state";

import { codeOnly } from "./program";

const PLACE = /^.* in '[^']*', line (\d+), column (\d+)(?: to (?:line (\d+), )?column (\d+))?.*\n/;
const QUOTED_LINES = /^ +-{20,}\n[^]*?^ +-{20,}\n/m;
const TOO_SOON = "The program ends too soon. Is a } or a ; missing?";

export const endsTooSoon = ({ message }: Diagnostic) => message.startsWith(TOO_SOON);
export const isSyntaxError = (message: string) => message.startsWith("Syntax error");

export const lineOf = (text: Text, number: number) =>
  text.line(Math.min(Math.max(number, 1), text.lines));

/** Undefined for a message that names no place. */
export function locate(message: string, text: Text): Diagnostic | undefined {
  const place = PLACE.exec(message);
  if (!place) return undefined;
  const [heading, line, column, lastLine = line, lastColumn = column] = place;
  const body = message.slice(heading.length).replace(QUOTED_LINES, "").trim();
  const from = offset(text, +line, +column);
  // A whole loop or function in red would hide the code, so only its first line is marked.
  const to = Math.min(offset(text, +lastLine, +lastColumn), text.lineAt(from).to);
  if (message.startsWith("Warning")) {
    return { from, to, severity: "warning", message: body.replace(/\s+/g, " ") };
  }
  const error: Diagnostic = { from, to, severity: "error", message: body };
  return isSyntaxError(message) ? clarify(error, text) : error;
}

/** The compiler notices a missing } only at the end of the text. */
function clarify(error: Diagnostic, text: Text): Diagnostic {
  if (error.from !== text.length) return error;
  const end = codeOnly(text.toString()).trimEnd().length;
  const message = `${TOO_SOON}\n${error.message}`;
  return { ...error, from: Math.max(end - 1, 0), to: end, message };
}

/** The compiler counts columns in bytes. */
function offset(text: Text, number: number, column: number): number {
  const line = lineOf(text, number);
  const bytes = new TextEncoder().encode(line.text).slice(0, column);
  return Math.min(line.from + new TextDecoder().decode(bytes).length, line.to);
}

// What to underline in a program. Ranges count from the start of the program.
import type { Diagnostic } from "@codemirror/lint";
import { Text } from "@codemirror/state";

import { type Answer, compiler, includesOf, pedant } from "./compiler";
import { endsTooSoon, isSyntaxError, lineOf, locate } from "./messages";
import { codeOnly, type Program } from "./program";
import { scopeAt } from "./scope";
import { withSlips } from "./slips";
import { askUpgrader, type Remark, UNREACHABLE, type Upgraded } from "./upgrader";
import { newer } from "./vocabulary";

const textOf = (code: string) => Text.of(code.split("\n"));

/** The compiler's errors and warnings, with a known slip explained and its correction offered. */
export async function check(
  program: Program,
  pedantic: boolean,
  isWanted: () => boolean,
): Promise<Diagnostic[]> {
  const found = await compilerFindings(program, pedantic, isWanted);
  const error = found.find(({ severity }) => severity === "error");
  if (!error || program.functionsOnly || !isWanted()) return found;
  const recheck = (code: string) => compilerFindings({ ...program, code }, false, isWanted);
  const explained = await withSlips(error, program.code, recheck);
  return found.map((each) => (each === error ? explained : each));
}

async function compilerFindings(
  program: Program,
  pedantic: boolean,
  isWanted: () => boolean,
): Promise<Diagnostic[]> {
  if (!/\S/.test(program.code)) return [];
  const ask = async (asked: Program) => {
    const answer = await compiler.run(asked, ["info"], isWanted); // With no C++ to write, it is quick.
    const isWhole = !answer.error && includesOf(asked.code).length === 0;
    return pedantic && isWhole ? pedant.run(asked, ["warn-pedantic"], isWanted) : answer;
  };
  const answer = await ask(program);
  const found = findings(answer, program.code);
  if (!answer.error || !isWanted()) return found;

  const upgraded = await askUpgrader(program);
  if (!upgraded) return found.map(unconfirmed);
  const typed = textOf(program.code);
  if (upgraded.refusal) return [mark(typed, upgraded.refusal, "error")];
  if (upgraded.changes.length === 0) return found;
  const remaining = findings(await ask({ ...program, code: upgraded.code }), upgraded.code);
  const now = textOf(upgraded.code);
  return withHints(
    typed,
    upgraded,
    remaining.map((each) => moveBack(each, now, typed)),
  );
}

function findings({ error, warnings }: Answer, code: string): Diagnostic[] {
  const text = textOf(code);
  const includes = includesOf(code);
  const notes = includes.map(({ name, from, to }): Diagnostic => {
    const message = `The editor cannot see ${name}, so names and types are checked only when the program is run.`;
    return { from, to, severity: "info", message };
  });
  const relevant = warnings.filter((each) => !each.includes("Empty model"));
  const found = [
    ...notes,
    ...tooNew(code),
    ...relevant.flatMap((each) => locate(each, text) ?? []),
  ];
  if (!error) return found;
  const located = locate(error, text);
  if (!located) {
    const message = `The editor could not check this program. Run it to check it.\n${error.split("\n")[0]}`;
    return [...found, { from: 0, to: text.line(1).to, severity: "info", message }];
  }
  // An included file can declare any name, and can open or close a block.
  const follows = ({ to }: { to: number }) =>
    to <= located.to && !codeOnly(code).slice(to, located.from).trim();
  const isBetweenBlocks = /Expected[^]*end of file/.test(error);
  const isSure = isSyntaxError(error) && !isBetweenBlocks && !includes.some(follows);
  if (includes.length && !isSure) return found;
  const mayBeClosed = includes.some(({ from }) => from >= located.to) && endsTooSoon(located);
  return [...found, mayBeClosed ? { ...located, severity: "warning" } : located];
}

/** Calls that this compiler accepts and the CmdStan that runs the program does not. */
function tooNew(code: string): Diagnostic[] {
  const calls = [...codeOnly(code).matchAll(/\b\w+(?=\s*\()/g)].filter(([name]) =>
    [name, name.replace("_lup", "_lp"), `${name}_lpmf`].some((each) =>
      newer.functions.includes(each),
    ),
  );
  if (calls.length === 0 || includesOf(code).length) return [];
  const own = scopeAt(code).declared.map(({ name }) => name);
  return calls
    .filter(([name]) => !own.some((each) => each.startsWith(name.replace("_lup", "_lp"))))
    .map(({ 0: name, index }) => ({
      from: index,
      to: index + name.length,
      severity: "error",
      message: `${name} came with Stan ${newer.stanc3}, and stanmagic runs Stan ${newer.cmdstan}.`,
    }));
}

function unconfirmed(found: Diagnostic): Diagnostic {
  if (found.severity !== "error") return found;
  const message = `${found.message}\nThis may be old syntax, which still runs. ${UNREACHABLE}`;
  return { ...found, severity: "warning", message };
}

/** A line that is wrong even when upgraded holds a mistake, and is not called old. */
function withHints(typed: Text, upgraded: Upgraded, remaining: Diagnostic[]): Diagnostic[] {
  const errors = remaining.filter(({ severity }) => severity === "error");
  const wrongLines = errors.map(({ from }) => typed.lineAt(from).number);
  const hints = upgraded.changes
    .filter(({ line }) => !wrongLines.includes(line))
    .map((change) => {
      const reason = `Old syntax, which still runs here. ${change.reason}\n${change.old}  →  ${change.new}`;
      return mark(typed, { ...change, reason }, "hint", change.old.length);
    });
  return [...remaining, ...hints];
}

function mark(text: Text, at: Remark, severity: Diagnostic["severity"], length = 1): Diagnostic {
  const line = lineOf(text, at.line);
  const from = line.from + [...line.text].slice(0, at.column - 1).join("").length;
  const message = at.reason[0].toUpperCase() + at.reason.slice(1);
  return { from, to: Math.min(from + length, line.to), severity, message };
}

/** From the upgraded text to the same line as typed. A range in what was changed covers the change. */
function moveBack(found: Diagnostic, now: Text, typed: Text): Diagnostic {
  const line = now.lineAt(found.from);
  const old = lineOf(typed, line.number);
  const { start, end } = commonEnds(old.text, line.text);
  const move = (position: number, inside: number) => {
    if (position - line.from <= start) return old.from + position - line.from;
    return line.to - position <= end ? old.to - (line.to - position) : inside;
  };
  return { ...found, from: move(found.from, old.from + start), to: move(found.to, old.to - end) };
}

/** How many characters two texts share at the start, and then at the end. */
function commonEnds(a: string, b: string): { start: number; end: number } {
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  return { start, end };
}

// The report in a saved page. src/stanmagic/reports/page.py writes what this reads.
import { Answers } from "../answers";
import { evaluate } from "../bokeh";
import type { Content } from "../messages";
import { Report } from "../report";

const stored = (id: string) => JSON.parse(document.getElementById(id)?.textContent ?? "");
const content: Content = stored("content");
const forever = new AbortController().signal;
const report = new Report(content, new Answers(content.answers), evaluate(stored("bokeh")), forever);
document.getElementById("saved")?.replaceWith(report.element);
report.open();

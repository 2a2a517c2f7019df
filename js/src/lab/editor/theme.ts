// Jupyter's own colours throughout, so that every theme is followed.
import { EditorView } from "@codemirror/view";

const wavy = (colour: string) => ({
  background: `color-mix(in srgb, ${colour} 12%, transparent)`,
  textDecoration: `underline wavy ${colour} 1px`,
  textDecorationSkipInk: "none",
});
const dotted = (colour: string) => ({ background: "none", borderBottom: `2px dotted ${colour}` });
const SEVERITIES = [
  ["error", wavy, "var(--jp-error-color1)"],
  ["warning", wavy, "var(--jp-warn-color1)"],
  ["hint", dotted, "var(--jp-brand-color1)"],
  ["info", dotted, "var(--jp-ui-font-color2)"],
] as const;
const bySeverity = SEVERITIES.flatMap(([severity, underline, colour]) => [
  [`.cm-lintRange-${severity}`, underline(colour)],
  [`.cm-diagnostic-${severity}`, { borderLeft: `4px solid ${colour}` }],
]);
const text = {
  color: "var(--jp-ui-font-color1)",
  fontFamily: "var(--jp-ui-font-family)",
  fontSize: "var(--jp-ui-font-size1)",
};
const code = { fontFamily: "var(--jp-code-font-family)", fontSize: "var(--jp-code-font-size)" };

export const theme = EditorView.theme({
  ...Object.fromEntries(bySeverity),
  ".cm-tooltip": {
    ...text,
    background: "var(--jp-layout-color1)",
    border: "1px solid var(--jp-border-color1)",
    boxShadow: "var(--jp-elevation-z4)",
  },
  ".cm-diagnostic": { maxWidth: "46em", maxHeight: "20em", overflowY: "auto", padding: "6px 10px" },
  ".cm-diagnosticAction": {
    ...code,
    background: "var(--jp-brand-color1)",
    color: "var(--jp-ui-inverse-font-color1)",
    display: "block",
    margin: "6px 0 0",
    padding: "3px 10px",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { ...code, maxHeight: "16em" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 8px" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--jp-brand-color1)",
    color: "var(--jp-ui-inverse-font-color1)",
  },
  ".cm-completionMatchedText": { fontWeight: "bold", textDecoration: "none" },
  ".cm-completionDetail": { fontStyle: "normal", marginLeft: "1.5em", opacity: "0.7" },
  ".cm-tooltip.cm-completionInfo": { padding: "0" },
  ".stanmagic-signature": { maxWidth: "50em", padding: "6px 10px" },
  ".stanmagic-signature pre": { ...code, margin: "0", whiteSpace: "pre-wrap" },
  ".stanmagic-signature div": { color: "var(--jp-ui-font-color2)", marginTop: "3px" },
  ".cm-panels-bottom:has(.stanmagic-upgrade)": {
    background: "var(--jp-layout-color1)",
    borderTop: "1px solid var(--jp-border-color2)",
    zIndex: "1",
  },
  ".stanmagic-upgrade": { ...text, padding: "4px 8px" },
  ".stanmagic-upgrade button": {
    ...text,
    background: "var(--jp-brand-color1)",
    border: "none",
    borderRadius: "var(--jp-border-radius)",
    color: "var(--jp-ui-inverse-font-color1)",
    cursor: "pointer",
    marginLeft: "1em",
    padding: "3px 10px",
  },
});

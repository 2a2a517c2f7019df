// The report as a widget. src/stanmagic/reports/live.py is its other half.
import type { AnyModel, RenderProps } from "@anywidget/types";

import { Answers } from "../answers";
import { shared } from "../bokeh";
import { type Channel, stateOf, watch } from "../kernel";
import type { Content } from "../messages";
import { Report } from "../report";
import { hiding } from "../saved";

interface State {
  content: DataView;
  saved_class: string;
  bokeh_version: string;
  library: string;
  channel: string;
}

function unpacked(bytes: DataView): Promise<string> {
  const stream = new Blob([bytes as BlobPart]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("deflate"))).text();
}

function linked(model: AnyModel<State>, name: "library" | "channel") {
  const id = model.get(name).replace("IPY_MODEL_", "");
  return model.widget_manager.get_model<{ source: DataView }>(id);
}

async function render({ model, el }: RenderProps<State>): Promise<() => void> {
  const content: Content = JSON.parse(await unpacked(model.get("content")));
  const source = async () => unpacked((await linked(model, "library")).get("source"));
  const bokeh = await shared(model.get("bokeh_version"), source);
  const channel = (await linked(model, "channel")) as unknown as Channel;
  const answers = new Answers(content.answers, (request) => {
    // To a kernel that has only just gone, sending would throw. The watch then refuses the request.
    if (stateOf(channel) !== "gone") channel.send(request, {});
  });
  const receive = async (_: unknown, [bytes]: DataView[]) =>
    answers.receive(JSON.parse(await unpacked(bytes)));
  channel.on("msg:custom", receive);

  const life = new AbortController();
  const report = new Report(content, answers, bokeh, life.signal);
  watch(channel, (state) => report.followKernel(state), life.signal);
  el.append(report.element, hiding(model.get("saved_class")));
  report.open();
  return () => {
    channel.off("msg:custom", receive);
    life.abort();
    el.replaceChildren();
  };
}

export default { render };

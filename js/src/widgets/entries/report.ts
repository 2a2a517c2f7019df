// The report as a widget. src/stanmagic/reports/live.py is its other half.
import type { AnyModel, RenderProps } from "@anywidget/types";

import { KEEP_PICTURE, STOPPED, type TriedPicture } from "../../events";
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
  const kernel = () => channel.widget_manager.kernel?.id;
  // It may be an earlier view of this report that began the work, so the kernel is always told.
  const stop = (event: Event) => (event as CustomEvent<string>).detail === kernel() && answers.stop();
  document.addEventListener(STOPPED, stop, { signal: life.signal });
  const keepPicture = () => {
    const detail: TriedPicture = { kernel: kernel(), savedClass: model.get("saved_class"), data: channel.get("picture") ?? {} };
    if (Object.keys(detail.data).length) document.dispatchEvent(new CustomEvent(KEEP_PICTURE, { detail }));
  };
  channel.on("change:picture", keepPicture);
  keepPicture();

  const report = new Report(content, answers, bokeh, life.signal, channel.get("numbers"));
  watch(channel, (state) => report.followKernel(state), life.signal);
  el.append(report.element, hiding(model.get("saved_class")));
  report.open();
  return () => {
    channel.off("msg:custom", receive);
    channel.off("change:picture", keepPicture);
    life.abort();
    el.replaceChildren();
  };
}

export default { render };

// What a report can know of the kernel that made it.
import type { TriedPicture } from "../events";

/** "unknown" is a front end that does not tell. */
export type KernelState = "live" | "busy" | "unreachable" | "gone" | "unknown";

/** The parts of ipywidgets' model that we use. anywidget hides them on its own models. */
export interface Channel {
  model_id: string;
  comm_live?: boolean;
  widget_manager: { kernel?: Connection | null };
  get(name: "numbers"): Record<string, number[]> | undefined;
  get(name: "picture"): TriedPicture["data"] | undefined;
  send(request: unknown, callbacks: object): void;
  on(event: string, listener: (content: unknown, buffers: DataView[]) => void): void;
  off(event: string, listener: (content: unknown, buffers: DataView[]) => void): void;
}

interface Connection {
  id: string;
  status: string;
  connectionStatus: string;
  hasComm?(id: string): boolean;
}

const POLL_MS = 400;

export function stateOf({ model_id, comm_live, widget_manager }: Channel): KernelState {
  const { kernel } = widget_manager;
  // ipywidgets notices a restart, but not a crash, a shutdown or a change of kernel.
  if (comm_live === false || kernel === null || kernel?.hasComm?.(model_id) === false) return "gone";
  if (!kernel?.hasComm) return "unknown";
  if (kernel.status === "dead") return "gone";
  if (kernel.connectionStatus !== "connected") return "unreachable";
  return kernel.status === "busy" ? "busy" : "live";
}

/** Tells the state now, and at each change. No one signal covers them all, so it keeps looking. */
export function watch(channel: Channel, tell: (state: KernelState) => void, signal: AbortSignal) {
  let last: KernelState | undefined;
  const look = () => {
    const state = stateOf(channel);
    if (state !== last) tell((last = state));
  };
  const timer = window.setInterval(look, POLL_MS);
  signal.addEventListener("abort", () => window.clearInterval(timer));
  look();
}

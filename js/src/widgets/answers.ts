import type { KernelState } from "./kernel";
import type { Answer, Request } from "./messages";

const REMEMBERED = 100;
const GONE = "The kernel that could draw this is gone. Run the cell again to see it.";

/** Plots by request: those sent ahead, and those that the kernel has made since. */
export class Answers {
  private readonly known = new Map<string, Promise<Answer>>();
  private readonly awaited = new Map<string, [Request, (answer: Answer) => void]>();
  private kernel: KernelState = "unknown";

  /** A saved page has no kernel, and so no `ask`. */
  constructor(
    private readonly ahead: Answer[],
    readonly ask?: (request: Request | { stop: true }) => void,
  ) {}

  get(request: Request): Promise<Answer> {
    const key = keyOf(request);
    const sent = this.ahead.find((answer) => keyOf(answer.request) === key);
    if (sent) return Promise.resolve(sent);
    // The kernel drops such a request for a newer one, so its answer may never come.
    const isFleeting = Boolean(request.numbers || request.action);
    let answer = this.known.get(key);
    if (!answer) {
      for (const [other, [{ numbers, action }]] of this.awaited) {
        if (isFleeting && numbers && action === request.action) this.awaited.delete(other);
      }
      answer = this.expect(request);
      if (this.known.size >= REMEMBERED) this.known.clear();
      if (!isFleeting) this.known.set(key, answer);
      this.send(request);
    }
    return answer;
  }

  receive(answer: Answer): void {
    const key = keyOf(answer.request);
    const resolve = this.awaited.get(key)?.[1];
    this.awaited.delete(key);
    if (answer.mayRetry) this.known.delete(key);
    resolve?.(answer.waiting ? { ...answer, next: this.expect(answer.request) } : answer);
  }

  /** Ends the slow requests. Each is then answered as stopped. */
  stop(): void {
    this.ask?.({ stop: true });
  }

  /** What is still awaited is refused if the kernel has gone, and asked again if it is back. */
  follow(kernel: KernelState): void {
    const mayBeLost = this.kernel === "unreachable" || kernel === "gone";
    this.kernel = kernel;
    if (mayBeLost) for (const [request] of [...this.awaited.values()]) this.send(request);
  }

  private expect(request: Request): Promise<Answer> {
    return new Promise((resolve) => this.awaited.set(keyOf(request), [request, resolve]));
  }

  private send(request: Request): void {
    if (this.kernel !== "gone") return this.ask?.(request);
    this.receive({ request, why: GONE });
    this.known.delete(keyOf(request));
  }
}

function keyOf({ view, choices, elements, numbers, action }: Request): string {
  return JSON.stringify([view, choices, elements, numbers, action]);
}

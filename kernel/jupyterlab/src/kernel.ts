/** Questions to a Haloscope kernel. Each opens a comm, which the kernel closes with the answer. */

import { Kernel, KernelMessage, Session } from "@jupyterlab/services";
import { JSONObject, UUID } from "@lumino/coreutils";

export const KERNEL_NAME = "haloscope";

export type Connection = Kernel.IKernelConnection | null | undefined;
export type Question = { ask: string } & Record<string, unknown>;

export interface Reply<T> {
  answer: T;
  buffers: ArrayBuffer[];
}

export function isHaloscope(kernel: Connection): kernel is Kernel.IKernelConnection {
  return kernel?.name === KERNEL_NAME;
}

/** A kernel that runs a cell answers when the cell is over, or paused in the debugger. */
export async function ask<T>(kernel: Connection, question: Question): Promise<Reply<T>> {
  if (!isHaloscope(kernel)) {
    throw new Error("No Haloscope kernel is running.");
  }
  const comm = kernel.createComm(KERNEL_NAME);
  let closing: KernelMessage.ICommCloseMsg | undefined;
  comm.onClose = (message) => void (closing = message);
  await comm.open(question as JSONObject).done;
  const { answer, error } = (closing?.content.data ?? {}) as { answer?: T; error?: string };
  if (answer === undefined) {
    throw new Error(error ?? "The kernel gave no answer. It may be older than this extension.");
  }
  return { answer, buffers: (closing?.buffers ?? []).map(aligned) };
}

function aligned(buffer: ArrayBuffer | ArrayBufferView): ArrayBuffer {
  if (!ArrayBuffer.isView(buffer)) {
    return buffer;
  }
  return new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength).slice().buffer;
}

/** For what belongs to no notebook. Unlike a bare kernel, it starts in the server's folder. */
export async function startAside(sessions: Session.IManager): Promise<Session.ISessionConnection> {
  const [name, type] = ["Haloscope", KERNEL_NAME];
  const session = await sessions.startNew({
    path: UUID.uuid4(),
    name,
    type,
    kernel: { name: KERNEL_NAME },
  });
  await session.kernel?.info;
  return session;
}

export async function askAside<T>(sessions: Session.IManager, question: Question): Promise<T> {
  const session = await startAside(sessions);
  try {
    return (await ask<T>(session.kernel, question)).answer;
  } finally {
    await session.shutdown();
  }
}

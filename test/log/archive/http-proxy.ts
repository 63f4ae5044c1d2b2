import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onCleanup } from '../../support/index.ts';

export type Fault =
  | 'hang'
  | 'reset'
  /** The store does the work, but its answer never arrives. */
  | 'lose-answer'
  | 'cut-body'
  | { delayMs: number }
  | { status: number; code?: string; headers?: Record<string, string> };

/** Forwards to a loopback port, unless `fault` chooses otherwise for a request. */
export async function startHttpProxy(port: number) {
  const server = createServer(async (incoming, outgoing) => {
    proxy.requests.push(incoming);
    const fault = proxy.fault(incoming);
    if (fault === 'hang') return;
    if (fault === 'reset') return void incoming.socket.destroy();
    if (typeof fault === 'object' && 'status' in fault) {
      await once(incoming.resume(), 'end');
      outgoing.writeHead(fault.status, fault.headers).end(fault.code && `<Error><Code>${fault.code}</Code></Error>`);
      return;
    }
    if (typeof fault === 'object') await sleep(fault.delayMs);
    const { method, url: path, headers } = incoming;
    const forwarded = request({ host: '127.0.0.1', port, method, path, headers }, (answer) => {
      if (fault === 'lose-answer') return void (answer.resume(), incoming.socket.destroy());
      outgoing.writeHead(answer.statusCode!, answer.headers);
      if (fault !== 'cut-body') return void answer.pipe(outgoing);
      answer.once('data', (chunk) => outgoing.write(chunk.subarray(0, 1), () => incoming.socket.destroy()));
    });
    forwarded.on('error', () => incoming.socket.destroy());
    outgoing.on('close', () => outgoing.writableFinished || forwarded.destroy());
    incoming.pipe(forwarded);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [] as IncomingMessage[],
    fault: (_request: IncomingMessage): Fault | undefined => undefined,
    /** The next requests meet these faults, one each. */
    inject(...faults: (Fault | undefined)[]) {
      proxy.fault = () => faults.shift();
    },
    dropConnections: () => server.closeAllConnections(),
  };
  onCleanup(() => server.close().closeAllConnections());
  return proxy;
}

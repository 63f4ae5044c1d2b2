import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

export const HOST = '127.0.0.1';

// Below the kernel's ephemeral range, so that no outgoing connection takes the port of a stopped server.
const FIRST_PORT = 12_000;
const PORT_COUNT = 10_000;

function tryListen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once('error', () => resolve(undefined));
    server.listen(port, HOST, () => resolve(server));
  });
}

/** A free loopback port. Holding its twin in a second range reserves it against other test processes. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = FIRST_PORT + randomInt(PORT_COUNT);
    const reservation = await tryListen(port + PORT_COUNT);
    const probe = reservation && (await tryListen(port));
    if (probe) {
      await new Promise((resolve) => probe.close(resolve));
      return port;
    }
    reservation?.close();
  }
}

import { connect } from 'node:net';
import type { ConnectionOptions } from 'mysql2/promise';
import { expect } from 'vitest';
import {
  HOST,
  insertRows,
  isCommit,
  type Login,
  onCleanup,
  openDump,
  type Relay,
  type Server,
} from '../support/index.ts';

/** Who the relay takes the client for. */
export async function logIn(relay: Relay, options: ConnectionOptions): Promise<string> {
  const connection = await relay.connect(options);
  const [rows] = await connection.query({ sql: 'SELECT USER()', rowsAsArray: true });
  await connection.end();
  return (rows as string[][]).join();
}

/** A connection that comes from another loopback address, and may begin with a PROXY header. */
export function from(target: { port: number }, localAddress: string, header = ''): ConnectionOptions {
  const stream = connect({ host: HOST, port: target.port, localAddress });
  stream.write(header);
  return { stream };
}

/** Sends bytes and returns all that the relay says until it closes the connection. */
export async function heardAfter(relay: Relay, bytes: Buffer | string, localAddress = HOST): Promise<string> {
  const socket = connect({ host: HOST, port: relay.port, localAddress });
  onCleanup(() => void socket.destroy());
  socket.write(bytes);
  return Buffer.concat(await socket.toArray()).toString('latin1');
}

/** Runs the action while a reader follows the relay, and checks that the reader still gets commits afterwards. */
export async function whileReading(master: Server, relay: Relay, login: Login, action: () => Promise<void>) {
  await relay.catchUpWith(master);
  const reader = await openDump(relay, { follow: true, login, from: await master.position() });
  await action();
  await insertRows(master, 1);
  expect((await reader.readUntil(isCommit)).length).toBeGreaterThan(2);
}

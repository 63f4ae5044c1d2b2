import { once } from 'node:events';
import type { Socket } from 'node:net';
import { MalformedPacket } from '../wire/fields.ts';
import { decodeGreeting, type Greeting } from '../wire/handshake.ts';
import { encodePacket, PacketReader } from '../wire/packets.ts';
import { decodeError, ERROR_MARKER } from '../wire/replies.ts';

const MAX_GREETING_LENGTH = 4096;

/**
 * Reads the server's greeting and puts it back for mysql2, which must be told beforehand whether to use TLS.
 * With `plainProtocol`, MariaDB's extensions are struck from it, so that results come in the layout every client knows.
 */
export async function peekGreeting(socket: Socket, plainProtocol: boolean): Promise<Greeting> {
  const reader = new PacketReader(MAX_GREETING_LENGTH);
  let packet = reader.next();
  while (!packet) {
    await once(socket, 'readable');
    const chunk = socket.read() as Buffer | null;
    if (!chunk) throw new Error('the connection was closed before any greeting');
    reader.push(chunk);
    packet = reader.next();
  }
  if (packet.payload[0] === ERROR_MARKER) throw decodeError(packet.payload);
  if (reader.buffered > 0) throw new MalformedPacket('more bytes follow the greeting');
  const greeting = decodeGreeting(packet.payload);
  if (plainProtocol) greeting.mariadbCapabilities.fill(0);
  socket.unshift(encodePacket(packet.payload, packet.sequence));
  return greeting;
}

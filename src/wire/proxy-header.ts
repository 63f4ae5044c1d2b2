import { isIP, SocketAddress } from 'node:net';
import { MalformedPacket } from './fields.ts';

export interface Peer {
  address: string;
  port: number;
}

export interface ProxyHeader {
  length: number;
  /** Undefined when the proxy speaks for itself, as in a health check. */
  peer: Peer | undefined;
}

const V1_SIGNATURE = Buffer.from('PROXY ');
const V1_MAX_LENGTH = 107;
const V2_SIGNATURE = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const V2_FIXED_LENGTH = 16;
const V2_MAX_LENGTH = 4096;
const V2_LOCAL = 0x20;
const V2_PROXY = 0x21;
const V2_ADDRESS_WIDTHS: Readonly<Record<number, number>> = { 0x11: 4, 0x21: 16 };

function mayBegin(bytes: Buffer, signature: Buffer): boolean {
  return bytes.subarray(0, signature.length).equals(signature.subarray(0, bytes.length));
}

/**
 * Decodes HAProxy's PROXY header, version 1 or 2. Returns undefined while it is incomplete.
 * No login packet can begin like one, so a stream without a header gives a length of 0.
 */
export function decodeProxyHeader(bytes: Buffer): ProxyHeader | undefined {
  if (mayBegin(bytes, V1_SIGNATURE)) return decodeText(bytes);
  if (mayBegin(bytes, V2_SIGNATURE)) return decodeBinary(bytes);
  return { length: 0, peer: undefined };
}

function peerAt(address: string, port: number): Peer {
  return { address: new SocketAddress({ address, family: isIP(address) === 6 ? 'ipv6' : 'ipv4' }).address, port };
}

/** `PROXY TCP4 source destination source-port destination-port` CR LF */
function decodeText(bytes: Buffer): ProxyHeader | undefined {
  const end = bytes.subarray(0, V1_MAX_LENGTH).indexOf('\r\n');
  if (end < 0 && bytes.length < V1_MAX_LENGTH) return undefined;
  const line = bytes.toString('latin1', 0, Math.max(end, 0));
  if (line.startsWith('PROXY UNKNOWN')) return { length: end + 2, peer: undefined };
  const [, family, address = '', port] = /^PROXY TCP([46]) ([\da-fA-F.:]+) \S+ (\d{1,5}) \d{1,5}$/.exec(line) ?? [];
  if (isIP(address) !== Number(family) || Number(port) > 0xffff)
    throw new MalformedPacket('the PROXY header is invalid');
  return { length: end + 2, peer: peerAt(address, Number(port)) };
}

/** signature (12) | version and command (1) | family (1) | length (2, big-endian) | two addresses | two ports | extras */
function decodeBinary(bytes: Buffer): ProxyHeader | undefined {
  if (bytes.length < V2_FIXED_LENGTH) return undefined;
  const command = bytes.readUInt8(12);
  const width = command === V2_PROXY ? V2_ADDRESS_WIDTHS[bytes.readUInt8(13)] : undefined;
  const length = V2_FIXED_LENGTH + bytes.readUInt16BE(14);
  const shortest = V2_FIXED_LENGTH + (width ? 2 * width + 4 : 0);
  if ((command !== V2_LOCAL && command !== V2_PROXY) || length < shortest || length > V2_MAX_LENGTH) {
    throw new MalformedPacket('the PROXY header is invalid');
  }
  if (bytes.length < length) return undefined;
  if (!width) return { length, peer: undefined };
  const source = bytes.subarray(V2_FIXED_LENGTH, V2_FIXED_LENGTH + width);
  const address = width === 4 ? source.join('.') : source.toString('hex').replaceAll(/.{4}(?!$)/g, '$&:');
  return { length, peer: peerAt(address, bytes.readUInt16BE(V2_FIXED_LENGTH + 2 * width)) };
}

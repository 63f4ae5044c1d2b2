import { FieldReader, MalformedPacket, terminated, uint } from './fields.ts';
import { ServerStatus, UTF8MB4_GENERAL_CI } from './replies.ts';

export const Capability = {
  /** MariaDB clears this bit to say that its extended capabilities follow. */
  MYSQL: 0x1,
  FOUND_ROWS: 0x2,
  LONG_FLAG: 0x4,
  CONNECT_WITH_DB: 0x8,
  COMPRESS: 0x20,
  IGNORE_SPACE: 0x100,
  PROTOCOL_41: 0x200,
  INTERACTIVE: 0x400,
  SSL: 0x800,
  TRANSACTIONS: 0x2000,
  SECURE_CONNECTION: 0x8000,
  MULTI_RESULTS: 0x20000,
  PS_MULTI_RESULTS: 0x40000,
  PLUGIN_AUTH: 0x80000,
  CONNECT_ATTRS: 0x100000,
  PLUGIN_AUTH_LENENC_DATA: 0x200000,
  ZSTD: 0x4000000,
} as const;

const PROTOCOL_VERSION = 10;
const SSL_REQUEST_LENGTH = 32;

export interface Greeting {
  version: string;
  connectionId: number;
  /** 20 bytes, none of them NUL. */
  nonce: Buffer;
  capabilities: number;
  authPlugin: string;
}

/**
 * Greeting: 0a | version NUL | connection id (4) | nonce (8) | 00 | capabilities low (2) | collation (1) | status (2) |
 * capabilities high (2) | nonce length (1) | zeros (6) | MariaDB's capabilities (4) | nonce (12) NUL | plugin NUL
 */
export function encodeGreeting({ version, connectionId, nonce, capabilities, authPlugin }: Greeting): Buffer {
  return Buffer.concat([
    uint(PROTOCOL_VERSION, 1),
    terminated(version),
    uint(connectionId, 4),
    nonce.subarray(0, 8),
    uint(0, 1),
    uint(capabilities & 0xffff, 2),
    uint(UTF8MB4_GENERAL_CI, 1),
    uint(ServerStatus.AUTOCOMMIT, 2),
    uint(capabilities >>> 16, 2),
    uint(nonce.length + 1, 1),
    Buffer.alloc(10),
    nonce.subarray(8),
    uint(0, 1),
    terminated(authPlugin),
  ]);
}

/** `mariadbCapabilities` is a view into the payload. */
export function decodeGreeting(payload: Buffer): Greeting & { mariadbCapabilities: Buffer } {
  const fields = new FieldReader(payload, 'greeting');
  if (fields.uint(1) !== PROTOCOL_VERSION) throw new MalformedPacket('the greeting is not of protocol version 10');
  const version = fields.terminated().toString();
  const connectionId = fields.uint(4);
  const nonceStart = fields.bytes(9).subarray(0, 8);
  const low = fields.uint(2);
  fields.bytes(3);
  const capabilities = low + fields.uint(2) * 0x10000;
  fields.bytes(7);
  const mariadbCapabilities = fields.bytes(4);
  const nonce = Buffer.concat([nonceStart, fields.bytes(13).subarray(0, 12)]);
  return {
    version,
    connectionId,
    nonce,
    capabilities,
    mariadbCapabilities,
    authPlugin: fields.terminated().toString(),
  };
}

/** A client that wants TLS sends the fixed part of its login alone, and the whole login once TLS is up. */
export function isSslRequest(payload: Buffer): boolean {
  return payload.length === SSL_REQUEST_LENGTH && (payload.readUInt32LE(0) & Capability.SSL) !== 0;
}

export interface LoginRequest {
  /** Those that both sides have. */
  capabilities: number;
  collation: number;
  user: string;
  authResponse: Buffer;
  database: string | undefined;
  authPlugin: string | undefined;
  /** The `program_name` attribute, or else `_client_name`. */
  program: string | undefined;
}

/**
 * Login: capabilities (4) | max packet (4) | collation (1) | filler (23) | user NUL | auth response | [database NUL] |
 * [plugin NUL] | [attributes] | [zstd level]
 */
export function decodeLogin(payload: Buffer, offered: number): LoginRequest {
  const fields = new FieldReader(payload, 'login packet');
  // Clients send their whole set of capabilities, yet act on the intersection.
  const capabilities = fields.uint(4) & offered;
  const has = (capability: number): boolean => (capabilities & capability) !== 0;
  if (!has(Capability.PROTOCOL_41)) throw new MalformedPacket('the client does not speak protocol 4.1');
  fields.bytes(4);
  const collation = fields.uint(1);
  fields.bytes(23);
  const user = fields.terminated().toString();
  const authResponse = has(Capability.PLUGIN_AUTH_LENENC_DATA) ? fields.lenencBytes() : fields.bytes(fields.uint(1));
  const optionalText = (capability: number): string | undefined =>
    has(capability) ? fields.terminated().toString() || undefined : undefined;
  const database = optionalText(Capability.CONNECT_WITH_DB);
  const authPlugin = optionalText(Capability.PLUGIN_AUTH);
  const program = has(Capability.CONNECT_ATTRS) && fields.remaining > 0 ? programOf(fields.lenencBytes()) : undefined;
  return { capabilities, collation, user, authResponse, database, authPlugin, program };
}

function programOf(attributes: Buffer): string | undefined {
  const fields = new FieldReader(attributes, 'list of connection attributes');
  let library: string | undefined;
  while (fields.remaining > 0) {
    const name = fields.lenencBytes().toString();
    const value = fields.lenencBytes().toString('utf8', 0, 64);
    if (name === 'program_name') return value;
    if (name === '_client_name') library = value;
  }
  return library;
}

/** Auth switch: fe | plugin NUL | nonce NUL */
export function encodeAuthSwitch(authPlugin: string, nonce: Buffer): Buffer {
  return Buffer.concat([uint(0xfe, 1), terminated(authPlugin), nonce, uint(0, 1)]);
}

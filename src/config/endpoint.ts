import { InvalidValue } from './quantities.ts';

export interface Endpoint {
  host: string;
  port: number;
}

/** "host:port", "[::1]:port", a host alone, a port alone (loopback), or ":port" (every interface). */
export function parseEndpoint(text: string, defaultPort: number): Endpoint {
  const withHost = /^\d+$/.test(text) ? `127.0.0.1:${text}` : text;
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+|\*)?)(?::(\d{1,5}))?$/i.exec(withHost);
  const port = Number(match?.[3] ?? defaultPort);
  if (!match || text === '' || port > 65535) {
    throw new InvalidValue(`not an address; write it like 127.0.0.1:${defaultPort} or [::1]:${defaultPort}`);
  }
  const host = match[1] ?? match[2] ?? '*';
  return { host: host === '*' ? '0.0.0.0' : host, port };
}

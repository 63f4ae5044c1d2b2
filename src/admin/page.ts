import { readdir, readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import type { FastifyInstance } from 'fastify';

const PAGE_DIRECTORY = new URL('../../status-page/', import.meta.url);

const CONTENT_TYPES: Record<string, string> = {
  '.css': 'text/css; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** One route per file, so that no request ever names a path. The files hold no data and need no token. */
export async function addPage(app: FastifyInstance): Promise<void> {
  for (const name of await readdir(PAGE_DIRECTORY)) {
    const type = CONTENT_TYPES[extname(name)];
    if (!type) continue;
    const body = await readFile(new URL(name, PAGE_DIRECTORY));
    const path = name === 'index.html' ? '/' : `/${name}`;
    app.get(path, { config: { access: 'open' } }, async (_, reply) => reply.type(type).send(body));
  }
}

import { lookup } from 'node:dns/promises';
import type { Server as HttpsServer } from 'node:https';
import { type AddressInfo, isIPv6 } from 'node:net';
import { createSecureContext } from 'node:tls';
import Fastify, { type FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { type Access, admit, type Gate, isLoopback } from './access.ts';
import { AdminError, type Refusal } from './errors.ts';
import { Metrics } from './metrics/metrics.ts';
import type { AdminOptions, AdminServer, AdminTls } from './options.ts';
import { addPage } from './page.ts';
import type { Status } from './status.ts';
import { ensureToken, tokenPath } from './token.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Without it, a GET needs read access and anything else the token. */
    access?: Access;
  }
}

const MAX_BODY_BYTES = 1 << 20;
const MAX_CONNECTIONS = 256;
const REQUEST_TIMEOUT_MS = 10_000;

/** Any other refusal is a 422. */
const HTTP_STATUS: Record<string, number> = {
  BAD_REQUEST: 400,
  SEEK_INVALID: 400,
  TOKEN_REQUIRED: 401,
  FOREIGN_REQUEST: 403,
  NOT_FOUND: 404,
  SEEK_NOT_FOUND: 404,
};

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

export async function startAdmin(options: AdminOptions): Promise<AdminServer> {
  const { listen, tls, logger } = options;
  const gate: Gate = { token: options.token ?? (await ensureToken(tokenPath(options.dataDir))), onLoopback: false };
  const app: FastifyInstance = Fastify({
    ...(tls && { https: checked(tls) }),
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: REQUEST_TIMEOUT_MS,
    forceCloseConnections: true,
  });
  app.server.maxConnections = MAX_CONNECTIONS;
  app.addHook('onRequest', async (request, reply) => {
    reply.headers(HEADERS);
    const reads = request.method === 'GET' || request.method === 'HEAD';
    admit(request.routeOptions.config.access ?? (reads ? 'read' : 'change'), request.headers, gate);
  });
  // A body is JSON whatever it is labelled, as `curl -d` labels it a form. The token is what keeps browsers out.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, app.getDefaultJsonParser('error', 'error'));
  addErrorAnswers(app, logger);
  addRoutes(app, options);
  await addPage(app);

  try {
    // One address: given "localhost", Fastify would open a second server that no limit or reload reaches.
    const { address } = await lookup(listen.host);
    gate.onLoopback = isLoopback(address);
    await app.listen({ host: address, port: listen.port });
  } catch (error) {
    await app.close();
    throw listenFailed(listen, error as NodeJS.ErrnoException);
  }
  const { port } = app.server.address() as AddressInfo;
  return {
    url: `${tls ? 'https' : 'http'}://${hostAndPort(listen.host, port)}`,
    port,
    reloadTls: (next) => {
      if (!tls) throw new AdminError('ADMIN_TLS_INVALID', 'Switching TLS on for the admin port needs a restart.');
      (app.server as HttpsServer).setSecureContext(checked(next));
    },
    close: () => app.close(),
  };
}

function addRoutes(app: FastifyInstance, options: AdminOptions): void {
  const startedAt = Date.now();
  const status = (): Status => ({
    ...options.status(),
    version: options.version,
    startedAt,
    now: Date.now(),
    notReady: options.whyNotReady(),
    errors: options.recentErrors?.list() ?? [],
  });
  const metrics = new Metrics(options.status().role);
  app.addHook('onClose', async () => metrics.close());

  const open = { config: { access: 'open' as const } };
  app.get('/healthz', open, async () => 'ok\n');
  app.get('/readyz', open, async (_, reply) => {
    // Anyone may ask, so the reason stays in /api/status.
    return options.whyNotReady() === undefined ? 'ready\n' : reply.code(503).send('not ready: /api/status says why\n');
  });
  app.get('/metrics', async (_, reply) => reply.type(metrics.contentType).send(await metrics.scrape(status())));
  app.get('/api/status', async () => status());
  for (const [name, run] of Object.entries(options.queries ?? {})) {
    app.get(`/api/${name}`, async (request) => (await run({ ...(request.query as object) })) ?? {});
  }
  for (const [name, run] of Object.entries(options.actions ?? {})) {
    app.post(`/api/${name}`, async (request) => {
      options.logger.info({ action: name, from: request.ip }, `Admin request: ${name}`);
      return (await run(request.body ?? {})) ?? {};
    });
  }
}

function addErrorAnswers(app: FastifyInstance, logger: Logger): void {
  app.setNotFoundHandler(async ({ method, url }) => {
    throw new AdminError('NOT_FOUND', `This process has no ${method} ${url.split('?')[0]}.`);
  });
  app.setErrorHandler(
    async (error: NodeJS.ErrnoException & { statusCode?: number }, request, reply): Promise<Refusal> => {
      const { code, message } = error;
      // Node's own errors have codes too, but they are faults here, not refusals.
      if (typeof code !== 'string' || error.syscall !== undefined || code.startsWith('ERR_')) {
        logger.error({ err: error }, `${request.routeOptions.url} failed: ${message}`);
        reply.code(500);
        return { code: 'INTERNAL_ERROR', message };
      }
      if (code === 'TOKEN_REQUIRED') reply.header('www-authenticate', 'Bearer realm="binrelay"');
      reply.code(error.statusCode ?? HTTP_STATUS[code] ?? 422);
      return { code, message };
    },
  );
}

function checked(tls: AdminTls): AdminTls {
  try {
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new AdminError(
      'ADMIN_TLS_INVALID',
      `The admin port's certificate and key cannot be used (${(error as Error).message}). Give a matching pair in PEM form.`,
    );
  }
}

function hostAndPort(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

function listenFailed({ host, port }: AdminOptions['listen'], error: NodeJS.ErrnoException): AdminError {
  const causes: Record<string, string> = {
    EADDRINUSE: 'the port is in use',
    EACCES: 'permission denied',
    EADDRNOTAVAIL: 'this machine has no such address',
    ENOTFOUND: 'no such host',
  };
  const cause = causes[error.code ?? ''] ?? error.message;
  return new AdminError(
    'ADMIN_LISTEN_FAILED',
    `Cannot open the admin port ${hostAndPort(host, port)}: ${cause}. Choose another with --admin.`,
  );
}

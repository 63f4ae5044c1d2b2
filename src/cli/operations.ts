/** What the admin port's API does. The commands of the same names call these. */
import { z } from 'zod';
import { type Operation, operation } from '../admin/operation.ts';
import type { AdminOptions } from '../admin/options.ts';
import { FIRST_EVENT_OFFSET } from '../binlog/event.ts';
import { type Position, parseFileName } from '../binlog/position.ts';
import type { Endpoint } from '../config/endpoint.ts';
import * as is from '../config/fields.ts';
import type { Views } from '../downstream/view/views.ts';
import type { Log } from '../log/log.ts';
import type { Purge } from '../log/retention/types.ts';
import { seek } from '../log/seek/seek.ts';
import { formatMoment, parseMoment, parseZone } from '../log/seek/times.ts';
import type { Upstream } from '../upstream/upstream.ts';

const text = z.string().optional();

const position = is.field('file:offset', (value): Position => {
  const [, file = '', offset = FIRST_EVENT_OFFSET] = /^(.*?)(?:\s*:\s*(\d{1,15}))?$/.exec(value) ?? [];
  if (!parseFileName(file)) throw new is.InvalidValue('is not a position such as binlog.000042:4');
  return { file, offset: Number(offset) };
});

interface Parts {
  log: Log;
  upstream: Upstream;
  views: Views;
  purge: Purge;
  /** Where replicas reach the relay. */
  advertised: () => Endpoint;
}

const seekRequest = z.strictObject({
  time: text,
  until: text,
  gtid: text,
  position: text,
  zone: text,
  timeline: is.integer(1, 1_000_000).optional(),
});

const switchRequest = z.strictObject({
  url: z.string(),
  dryRun: z.boolean().optional(),
  force: z.boolean().optional(),
  position: position.optional(),
});

const admitRequest = z.strictObject({
  serverIds: z.union([z.literal('all'), z.array(is.integer(0, 2 ** 32 - 1)).min(1)], 'must be server ids, or all'),
});

export function relayOperations({
  log,
  upstream,
  views,
  purge,
  advertised,
}: Parts): Pick<AdminOptions, 'queries' | 'actions'> {
  return {
    queries: { seek: operation(seekRequest, (request) => seek(log, request, advertised())) },
    actions: {
      purge: purgeOperation(purge),
      'switch-source': operation(switchRequest, ({ url, ...request }) => upstream.switchSource(url, request)),
      admit: operation(admitRequest, async ({ serverIds }) => ({ admitted: await upstream.admit(serverIds) })),
      'confirm-rules': operation(z.strictObject({ account: z.string() }), async ({ account }) => {
        await views.confirm(account);
        return { account };
      }),
    },
  };
}

function purgeOperation(purge: Purge): Operation {
  const request = z
    .strictObject({ to: text, before: text, zone: text })
    .refine(({ to, before }) => (to === undefined) !== (before === undefined), 'give either to or before');
  return operation(request, async ({ to = '', before, zone }) => {
    if (before === undefined) return purge({ to: to.trim() });
    const moment = parseMoment(before, parseZone(zone), Date.now());
    const result = await purge({ before: new Date(moment.milliseconds) });
    return { ...result, before: formatMoment(moment.milliseconds, moment.zone) };
  });
}

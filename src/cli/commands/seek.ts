import { ConfigError } from '../../config/config-error.ts';
import type { Config } from '../../config/schema.ts';
import type { SeekResult, SeekTransaction } from '../../log/seek/types.ts';
import { Exit } from '../exit-codes.ts';
import { print, printJson, table } from '../output.ts';
import { adminClient } from '../relay-client.ts';

interface SeekFlags {
  time?: string;
  /** `--until T`, or `--time T --until`. */
  until?: string | true;
  gtid?: string;
  position?: string;
  zone?: string;
  timeline?: string;
  json?: boolean;
}

export async function run(config: Config, flags: SeekFlags): Promise<number> {
  const { time, until, gtid, position, timeline } = flags;
  if (until === true && time === undefined) throw new ConfigError('--until needs a time');
  const zone = flags.zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  const question = { ...(until === true ? { until: time } : { time, until }), gtid, position, zone, timeline };
  const result = await (await adminClient(config)).query<SeekResult>('seek', question);
  if (flags.json) printJson(result);
  else print(formatSeek(result));
  return Exit.ok;
}

const describeTransaction = ({ file, position, time, gtid }: SeekTransaction): string[] => [
  `${file}:${position}`,
  time,
  gtid ?? '',
];

function formatSeek(result: SeekResult): string {
  const { mode, time, zone, next, stragglers, statement, gtidStatement } = result;
  const sections = [
    table([
      time ? [mode === 'until' ? 'Until' : 'From', `${time} (${zone})`] : ['Time zone', zone],
      ['Position', `${result.file}:${result.position} (timeline ${result.timeline})`],
      ['GTID state', result.gtidState || '(empty)'],
      ['Next', next ? describeTransaction(next).join('  ') : '(the end of the log)'],
    ]),
  ];
  if (statement !== gtidStatement) sections.push(`-- By file and position\n${statement}`);
  if (gtidStatement) sections.push(`-- By GTID\n${gtidStatement}`);
  if (stragglers.length > 0) {
    const more = result.moreStragglers ? '\n... and more' : '';
    sections.push(`Older than that time, yet after the cut:\n${table(stragglers.map(describeTransaction))}${more}`);
  }
  return [...sections, ...result.warnings.map((warning) => `Warning: ${warning}`)].join('\n\n');
}

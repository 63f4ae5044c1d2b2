import type { Zone } from 'luxon';
import type { GtidState } from '../../binlog/gtid.ts';
import { OFFSET_WRAP } from '../../binlog/position.ts';
import type { Log } from '../log.ts';
import { stateAt } from '../lookup.ts';
import type { SourceInfo } from '../metadata.ts';
import { MAX_STRAGGLERS, type Point, pointAtGtid, pointAtPosition, pointAtTime, stragglersAfter } from './points.ts';
import { history, type Transaction } from './spans.ts';
import { formatMoment, parseMoment, parseZone } from './times.ts';
import { SeekError, type SeekOptions, type SeekRequest, type SeekResult, type SeekTransaction } from './types.ts';

const QUESTIONS = ['time', 'until', 'gtid', 'position'] as const;

interface Finding {
  mode: SeekResult['mode'];
  point: Point;
  zone: Zone;
  time?: number;
  stragglers?: Transaction[];
}

/** Finds a point between two transactions. It reads the index, and the few blocks that the index points to. */
export async function seek(log: Log, request: SeekRequest, options: SeekOptions): Promise<SeekResult> {
  const asked = QUESTIONS.filter((question) => request[question] !== undefined);
  const [question] = asked;
  if (!question || asked.length > 1) {
    throw new SeekError('SEEK_INVALID', 'Give exactly one of time, until, gtid and position');
  }
  const text = (request[question] ?? '').trim().replace(/^(['"])([^]*)\1$/, '$2');
  const zone = parseZone(request.zone);
  const { source, flavor } = log;
  if (!source || !flavor || log.files.length === 0) throw emptyLog();

  let finding: Finding;
  if (question === 'gtid') finding = { mode: question, zone, point: await pointAtGtid(log, flavor, text) };
  else if (question === 'position')
    finding = { mode: question, zone, point: await pointAtPosition(log, text, request.timeline) };
  else {
    const moment = parseMoment(text, zone, options.now ?? Date.now());
    // Where times are whole seconds, a transaction stamped 12:00:00 may have come after 12:00:00.5.
    const time = moment.milliseconds - (moment.milliseconds % (flavor.timeResolution || 1));
    finding = { ...(await findTime(log, time, question === 'until')), zone: moment.zone };
  }
  return describe(log, source, finding, options);
}

function emptyLog(): SeekError {
  return new SeekError('SEEK_NOT_FOUND', 'The relay has stored nothing yet; try again once it has reached its source');
}

async function findTime(log: Log, time: number, until: boolean): Promise<Omit<Finding, 'zone'>> {
  const spans = await history(log);
  if (spans.length === 0) throw emptyLog();
  const point = await pointAtTime(spans, time);
  if (!until) return { mode: 'from', point, time };
  return { mode: 'until', point, time, stragglers: await stragglersAfter(spans, point, time) };
}

async function describe(log: Log, source: SourceInfo, finding: Finding, options: SeekOptions): Promise<SeekResult> {
  const { mode, point, zone, time, stragglers = [] } = finding;
  const { file, given } = point.span;
  const { flavor, number: timeline } = file.timeline;
  // A source that was restored from a backup has transactions that none of its files mention.
  const ownState = log.timeline(timeline)!.unlogged.union((await stateAt(file, point.offset))!);
  // Oldest first, since MariaDB's position is the last GTID of each domain.
  const state = given?.union(ownState) ?? ownState;
  const gtidState = state.toReplicaPosition();
  const next = point.next ? describeTransaction(point.next, zone) : null;

  const position = { file: file.name, offset: point.offset };
  const address = { host: options.host, port: options.port };
  const [byPosition, byGtid] =
    mode === 'until'
      ? [`${flavor.untilPositionStatement(position)};`, `${flavor.untilGtidStatement(gtidState, next?.gtid)};`]
      : [
          `${flavor.changeSourceStatement({ address, position })};`,
          `${flavor.skipToStatement(gtidState)};\n${flavor.changeSourceStatement({ address })};`,
        ];
  const gtidObstacle = mode === 'until' ? undefined : obstacleToGtids(log, point, state);
  const gtidStatement = flavor.usesGtids(source.variables) && next?.gtid !== null && !gtidObstacle ? byGtid : null;
  const obstacle = obstacleToPosition(log, point, ownState);
  return {
    mode,
    time: time === undefined ? null : formatMoment(time, zone),
    zone: zone.name,
    timeline,
    file: file.name,
    position: point.offset,
    gtidState,
    next,
    stragglers: stragglers.slice(0, MAX_STRAGGLERS).map((straggler) => describeTransaction(straggler, zone)),
    moreStragglers: stragglers.length > MAX_STRAGGLERS,
    statement: (obstacle && gtidStatement) ?? byPosition,
    gtidStatement,
    warnings: [...point.warnings, obstacle, gtidObstacle].filter((warning) => warning !== undefined),
  };
}

/** Up to the switch, MariaDB's GTID readers are served from the earlier master's files alone. */
function obstacleToGtids(log: Log, { span }: Point, state: GtidState): string | undefined {
  const timeline = log.timeline(span.file.timeline.number)!;
  const { handover, flavor, number } = timeline;
  if (flavor.name !== 'mariadb' || !handover || timeline.isPastHandover(span.file)) return undefined;
  if (state.contains(flavor.parseState(handover.state))) return undefined;
  const oldest = log.files[0]!;
  if (oldest.timeline.number < number && state.contains(oldest.startState)) return undefined;
  return "The earlier master's files for this point have been purged: a replica can start here only by position.";
}

function obstacleToPosition(log: Log, { span, offset }: Point, ownState: GtidState): string | undefined {
  const { number } = span.file.timeline;
  if (number !== log.current?.number) {
    return `The file is an earlier master's: a replica needs GTIDs, or must log in as USER#${number}, to start there.`;
  }
  if (span.given && !ownState.contains(span.given)) {
    return "After this point the master's file repeats earlier transactions: a replica needs GTIDs to leave them out.";
  }
  return offset >= OFFSET_WRAP ? 'The offset is beyond 4 GiB: a replica can start there only by GTID.' : undefined;
}

function describeTransaction({ span: { file }, offset, gtid }: Transaction, zone: Zone): SeekTransaction {
  return {
    timeline: file.timeline.number,
    file: file.name,
    position: offset,
    gtid: gtid.source === '' ? null : file.timeline.flavor.formatGtid(gtid),
    time: formatMoment(gtid.time, zone),
  };
}

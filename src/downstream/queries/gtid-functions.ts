import { MalformedGtid } from '../../binlog/gtid.ts';
import { GtidSet } from '../../binlog/mysql/gtid-set.ts';
import type { SqlValue } from '../../sql/syntax-tree.ts';
import { errors } from './errors.ts';
import { formatGtidSet } from './log-view.ts';
import { fromBoolean, toInteger } from './operators.ts';
import type { SqlFunction } from './session-state.ts';

function parseSet(text: string): GtidSet {
  try {
    return GtidSet.parse(text);
  } catch (error) {
    throw error instanceof MalformedGtid ? errors.malformedGtidSet(text) : error;
  }
}

function onSets(compute: (first: GtidSet, second: GtidSet) => SqlValue): SqlFunction {
  return {
    arity: [2, 2],
    compute: ([first = null, second = null]) =>
      first === null || second === null ? null : compute(parseSet(String(first)), parseSet(String(second))),
  };
}

export const MYSQL_FUNCTIONS: Record<string, SqlFunction> = {
  GTID_SUBSET: onSets((first, second) => fromBoolean(second.contains(first))),
  GTID_SUBTRACT: onSets((first, second) => formatGtidSet(first.subtract(second))),
};

export const MARIADB_FUNCTIONS: Record<string, SqlFunction> = {
  BINLOG_GTID_POS: {
    arity: [2, 2],
    async lookUp([file = null, offset = null], { view }) {
      if (file === null || offset === null) return null;
      const state = await view.stateAt({ file: String(file), offset: Number(toInteger(offset)) });
      return state?.toReplicaPosition() ?? null;
    },
  },
};

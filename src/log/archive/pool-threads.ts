import { Slots } from '../slots.ts';

/**
 * Node's pool has four threads, and the log's writes and fsyncs need them too. The archive takes two at most, so
 * neither compression nor a hung network mount can delay an acknowledgement.
 */
export const poolThreads = new Slots(2);

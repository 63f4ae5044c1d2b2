/** The reader is gone, or the relay is stopping: there is nothing to say. */
export class DumpClosed extends Error {
  readonly code = 'DUMP_CLOSED';
}

/** The dump cannot go on now but may later, so the reader must not get error 1236, which would stop it for good. */
export class DumpDeferred extends Error {
  readonly code = 'DUMP_DEFERRED';
}

export class DumpEvicted extends Error {
  readonly code = 'DUMP_EVICTED';

  constructor(newAddress: string) {
    super(
      `A replica with the same server_uuid/server_id as this replica has connected to the relay, from ${newAddress}. ` +
        'Give each replica its own server_id and server_uuid.',
    );
  }
}

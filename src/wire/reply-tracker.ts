import { FieldReader, MalformedPacket } from './fields.ts';
import { Command, MAX_PAYLOAD_LENGTH, PACKET_HEADER_LENGTH } from './packets.ts';
import { decodeError, decodeOk, EOF_MARKER, ERROR_MARKER, OK_MARKER, ServerStatus, type SqlError } from './replies.ts';

/**
 * reply    = ERR | result { result }          while the status says that more follow
 * result   = OK | count columns EOF [ rows (EOF | ERR) ]          no rows if a cursor was opened
 * prepared = ERR | OK [ parameters EOF ] [ columns EOF ]
 */
type Expecting = 'result' | 'columns' | 'rows' | 'prepared' | 'definitions' | 'nothing';

const OPENINGS: Readonly<Record<number, Expecting>> = {
  [Command.STMT_PREPARE]: 'prepared',
  [Command.STMT_FETCH]: 'rows',
  [Command.FIELD_LIST]: 'rows',
  [Command.STMT_CLOSE]: 'nothing',
  [Command.STMT_SEND_LONG_DATA]: 'nothing',
};

/** Enough for the longest error message, and for the fields of any other packet that matter here. */
const HEAD_LENGTH = 1024;
const EOF_LENGTH = 5;

/** Finds the end of a server's reply as its bytes go by, without ever holding a row. */
export class ReplyTracker {
  error: SqlError | undefined;
  /** The server's status flags, as last reported. */
  status: number | undefined;
  #expecting: Expecting;
  #definitionLists = 0;
  /** The start of a packet that the last chunk cut short. */
  #partial: Buffer | undefined;
  #toSkip = 0;
  #isContinuation = false;

  constructor(command: number) {
    this.#expecting = OPENINGS[command] ?? 'result';
  }

  get done(): boolean {
    return this.#expecting === 'nothing' && this.#toSkip === 0;
  }

  push(chunk: Buffer): void {
    const bytes = this.#partial ? Buffer.concat([this.#partial, chunk]) : chunk;
    let at = this.#toSkip;
    while (at + PACKET_HEADER_LENGTH <= bytes.length && this.#expecting !== 'nothing') {
      const length = bytes.readUIntLE(at, 3);
      const start = at + PACKET_HEADER_LENGTH;
      if (start + Math.min(length, HEAD_LENGTH) > bytes.length) break;
      if (!this.#isContinuation) this.#advance(bytes, start, length);
      this.#isContinuation = length === MAX_PAYLOAD_LENGTH;
      at = start + length;
    }
    this.#toSkip = Math.max(0, at - bytes.length);
    this.#partial = at < bytes.length ? bytes.subarray(at) : undefined;
  }

  #advance(bytes: Buffer, start: number, length: number): void {
    if (length === 0) throw new MalformedPacket('the reply holds an empty packet');
    const marker = bytes[start];
    if (marker === ERROR_MARKER) {
      this.error = decodeError(bytes.subarray(start, start + length));
      this.#expecting = 'nothing';
    } else if (this.#expecting === 'result') {
      this.#expecting =
        marker === OK_MARKER ? this.#afterResult(decodeOk(bytes.subarray(start, start + length)).status) : 'columns';
    } else if (this.#expecting === 'prepared') {
      this.#definitionLists = definitionLists(bytes.subarray(start, start + length));
      this.#expecting = this.#definitionLists > 0 ? 'definitions' : 'nothing';
    } else if (marker === EOF_MARKER && length === EOF_LENGTH) {
      this.#expecting = this.#afterEof(bytes.readUInt16LE(start + 3));
    }
  }

  #afterEof(status: number): Expecting {
    if (this.#expecting === 'definitions') return --this.#definitionLists > 0 ? 'definitions' : 'nothing';
    if (this.#expecting === 'columns') return status & ServerStatus.CURSOR_EXISTS ? 'nothing' : 'rows';
    return this.#afterResult(status);
  }

  #afterResult(status: number): Expecting {
    this.status = status;
    return status & ServerStatus.MORE_RESULTS ? 'result' : 'nothing';
  }
}

/** Prepared: 00 | statement id (4) | column count (2) | parameter count (2) | ... */
function definitionLists(payload: Buffer): number {
  const fields = new FieldReader(payload, 'reply to a prepare');
  fields.bytes(5);
  return Number(fields.uint(2) > 0) + Number(fields.uint(2) > 0);
}

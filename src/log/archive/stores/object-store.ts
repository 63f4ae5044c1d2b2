export interface ObjectInfo {
  key: string;
  size: number;
  modified: Date;
}

export interface ByteRange {
  offset: number;
  length: number;
  /** Room for the bytes, used if it is large enough. */
  into?: Buffer | undefined;
}

export function roomFor({ length, into }: ByteRange): Buffer {
  return into && into.length >= length ? into.subarray(0, length) : Buffer.allocUnsafe(length);
}

/** Keys are `/`-separated and relative to the archive's URL. An object appears whole or not at all. */
export interface ObjectStore {
  readonly url: string;
  /** Rejects with ARCHIVE_OBJECT_MISSING, or with ARCHIVE_DAMAGED if the object ends before the range does. */
  get(key: string, range?: ByteRange): Promise<Buffer>;
  /** Writes only if the key is free, and says whether it was: of any number of racing writers one wins. */
  create(key: string, body: Buffer): Promise<boolean>;
  replace(key: string, body: Buffer): Promise<void>;
  /** Streams an object of about `expectedSize` bytes at most, in bounded memory. */
  upload(key: string, body: AsyncIterable<Buffer>, expectedSize: number): Promise<void>;
  /** A text that changes whenever the object is written; undefined if there is no such object. */
  version(key: string): Promise<string | undefined>;
  /** The objects directly in a folder. */
  list(folder: string): Promise<ObjectInfo[]>;
  /** Succeeds if there is no such object. */
  delete(key: string): Promise<void>;
  /** Frees what unfinished uploads from before that time left behind, and returns their number. */
  discardUploads(before: Date): Promise<number>;
  /** Fails the requests in flight. */
  close(): void;
}

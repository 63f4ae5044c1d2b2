import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ArchiveError } from '../errors.ts';
import { DirectoryStore } from './directory-store.ts';
import type { ObjectStore } from './object-store.ts';
import { S3Client, type S3Settings } from './s3-client.ts';
import { S3Store } from './s3-store.ts';

type Variables = Record<string, string | undefined>;

/** Checks the URL and the variables; sends nothing. */
export function openStore(url: string, variables: Variables, tuning: Partial<S3Settings> = {}): ObjectStore {
  const text = url.trim();
  if (/^file:\/\/\//i.test(text)) return new DirectoryStore(resolve(fileURLToPath(text)));
  // As in the AWS tools, the prefix is taken literally and not percent-decoded.
  const [, bucket, path = ''] = /^s3:\/\/([a-z0-9][\w.-]*)(\/[^?#]*)?$/i.exec(text) ?? [];
  const folders = path.split('/').filter(Boolean);
  if (!bucket || folders.some((folder) => folder === '.' || folder === '..')) {
    throw misconfigured(
      'The archive URL must be s3://bucket/prefix or file:///path, with no credentials or options in it.',
    );
  }
  const client = new S3Client({ ...s3Settings(bucket, variables), ...tuning });
  return new S3Store(['s3:/', bucket, ...folders].join('/'), client, folders.map((folder) => `${folder}/`).join(''));
}

export function s3Settings(bucket: string, variables: Variables): S3Settings {
  const read = (name: string): string | undefined => variables[name]?.trim() || undefined;
  const accessKeyId = read('AWS_ACCESS_KEY_ID');
  const secretAccessKey = read('AWS_SECRET_ACCESS_KEY');
  const sessionToken = read('AWS_SESSION_TOKEN');
  if (!accessKeyId || !secretAccessKey) {
    throw misconfigured('An s3:// archive needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.');
  }
  // The error for an invalid header would quote it.
  if (/[^!-~]/.test(accessKeyId + (sessionToken ?? ''))) {
    throw misconfigured('AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN holds a space, a line break or a non-ASCII character.');
  }
  const region = read('AWS_REGION') ?? read('AWS_DEFAULT_REGION') ?? 'us-east-1';
  if (!/^[\w-]+$/.test(region)) throw misconfigured('AWS_REGION must be the name of a region, such as eu-west-1.');
  const endpoint = read('AWS_ENDPOINT_URL_S3') ?? read('AWS_ENDPOINT_URL');
  const bucketUrl = endpoint ? atEndpoint(endpoint, bucket) : atAws(region, bucket);
  return { bucketUrl, region, accessKeyId, secretAccessKey, sessionToken };
}

function atEndpoint(endpoint: string, bucket: string): URL {
  if (!/^https?:\/\/[^@?#]+$/i.test(endpoint) || !URL.canParse(endpoint)) {
    throw misconfigured('AWS_ENDPOINT_URL must look like https://host:port, with no credentials in it.');
  }
  return new URL(`${endpoint.replace(/\/+$/, '')}/${bucket}/`);
}

function atAws(region: string, bucket: string): URL {
  const host = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
  // The wildcard certificate does not cover a bucket name with dots.
  return new URL(bucket.includes('.') ? `https://${host}/${bucket}/` : `https://${bucket}.${host}/`);
}

function misconfigured(message: string): ArchiveError {
  return new ArchiveError('ARCHIVE_MISCONFIGURED', message);
}

import { join } from 'node:path';
import { s3Settings } from '../../../src/log/archive/stores/open-store.ts';
import { S3Client } from '../../../src/log/archive/stores/s3-client.ts';
import {
  freePort,
  HOST,
  onCleanup,
  requireProgram,
  scratchDirectory,
  startProgram,
  until,
} from '../../support/index.ts';

export const MINIO = { command: 'minio', conda: ['minio-server'] };
export const BUCKET = 'binlogs';

/** A real S3 server on loopback with one empty bucket. `variables` is what a client needs. */
export async function startMinio() {
  const directory = scratchDirectory('minio');
  const port = await freePort();
  const variables = {
    AWS_ACCESS_KEY_ID: 'relay',
    AWS_SECRET_ACCESS_KEY: 'archive-secret',
    AWS_SESSION_TOKEN: '',
    AWS_REGION: 'us-east-1',
    AWS_ENDPOINT_URL: `http://${HOST}:${port}`,
    AWS_ENDPOINT_URL_S3: '',
  };
  startProgram(
    await requireProgram(MINIO),
    ['server', '--quiet', '--address', `${HOST}:${port}`, join(directory, 'data')],
    {
      env: {
        HOME: directory,
        MINIO_ROOT_USER: variables.AWS_ACCESS_KEY_ID,
        MINIO_ROOT_PASSWORD: variables.AWS_SECRET_ACCESS_KEY,
        MINIO_BROWSER: 'off',
        MINIO_UPDATE: 'off',
      },
    },
  );
  const client = new S3Client(s3Settings(BUCKET, variables));
  onCleanup(() => client.close());
  await until(() => client.send({ method: 'PUT', expected: ['BucketAlreadyOwnedByYou'] }), { what: 'MinIO to start' });
  return { port, variables };
}

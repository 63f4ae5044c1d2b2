/** What a client's TLS connection shows, by the words of a REQUIRE clause. `CN` is the relay's own addition. */
export interface ShownTls {
  CIPHER: string;
  /** Present if the client showed a certificate that the CA signed. */
  certificate: { SUBJECT: string; ISSUER: string; CN: string | undefined } | undefined;
}

export interface Shortfall {
  reason: 'tls_required' | 'certificate';
  /** Follows "this account". */
  needs: string;
}

const TERM = /(SUBJECT|ISSUER|CIPHER|CN) '(.*?)'(?= (?:SUBJECT|ISSUER|CIPHER) '|$)/gs;
const CERTIFICATE_PARTS = { SUBJECT: 'subject', ISSUER: 'issuer', CN: 'common name' };

/** How a connection falls short of a REQUIRE clause, if it does. */
export function shortfall(clause: string, shown: ShownTls | undefined): Shortfall | undefined {
  const terms = new Map([...clause.matchAll(TERM)].map(([, word, value]) => [word, value]));
  const cipher = terms.get('CIPHER');
  if (clause !== 'SSL' && !(clause.startsWith('CIPHER') && terms.size === 1)) {
    const certificate = shown?.certificate;
    if (!certificate) return { reason: 'certificate', needs: "a client certificate signed by the relay's tls.ca" };
    for (const word of ['SUBJECT', 'ISSUER', 'CN'] as const) {
      if (terms.has(word) && terms.get(word) !== certificate[word])
        return { reason: 'certificate', needs: `a client certificate with another ${CERTIFICATE_PARTS[word]}` };
    }
  }
  if (!shown) return { reason: 'tls_required', needs: 'TLS: SOURCE_SSL=1, MASTER_SSL=1 or --ssl' };
  if (cipher !== undefined && cipher !== shown.CIPHER) return { reason: 'tls_required', needs: `the cipher ${cipher}` };
  return undefined;
}

/** Turns a name as Node gives it, one part on each line, into `/O=Shop/CN=replica` as servers spell it. */
export function oneLineName(lines = ''): string {
  const parts = lines.split('\n').map((line) =>
    line
      .replaceAll(' + ', '+')
      .replace(/\\([,;"<>#\\ ])/g, '$1')
      .replaceAll('/', '\\/'),
  );
  return Buffer.from(`/${parts.join('/')}`)
    .toString('latin1')
    .replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

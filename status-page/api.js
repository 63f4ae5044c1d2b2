const TOKEN_KEY = 'binrelay-token';
const TIMEOUT_MS = 10_000;

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const rememberToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());

/** The answer of GET api/<name>. A refusal is thrown with the server's `code` and `message`. */
export async function query(name, input = {}) {
  // A header cannot hold every character that can be pasted; no token has those.
  const token = sessionStorage.getItem(TOKEN_KEY)?.replace(/[^!-~]/g, '');
  const response = await fetch(`api/${name}?${new URLSearchParams(input)}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), { code: answer.code });
  return answer;
}

export const Exit = {
  ok: 0,
  /** The command ran and failed, was refused, or found a problem. */
  failed: 1,
  /** Wrong flags or settings. */
  usage: 2,
  /** No running relay answered. */
  unreachable: 3,
} as const;

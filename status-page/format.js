const UNKNOWN = '–';
const BYTE_UNITS = ['byte', 'kilobyte', 'megabyte', 'gigabyte', 'terabyte', 'petabyte'];
const byteFormats = BYTE_UNITS.map(
  (unit) => new Intl.NumberFormat('en', { style: 'unit', unit, maximumSignificantDigits: 3 }),
);
const TIME_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
];

/** Wraps a formatter so that it shows a dash for a value that is not known. */
const ifKnown = (format) => (value) => (value === null || value === undefined ? UNKNOWN : format(value));

export const count = ifKnown((value) => Math.round(value).toLocaleString('en'));

export const bytes = ifKnown((value) => {
  const power = BYTE_UNITS.findLastIndex((_, index) => value >= 1000 ** index);
  return power < 1 ? `${Math.round(value)} B` : byteFormats[power].format(value / 1000 ** power);
});

export const byteRate = ifKnown((value) => `${bytes(value)}/s`);

export const seconds = ifKnown((value) => {
  if (value > 0 && value < 1) return `${Math.ceil(value * 1000)} ms`;
  const [unit, size] = TIME_UNITS.find(([, size]) => value >= size * 2) ?? TIME_UNITS.at(-1);
  const amount = value / size;
  return `${amount < 10 ? Number(amount.toFixed(1)) : count(amount)} ${unit}`;
});

/** Always UTC: a page is often read in another zone than the server's. */
export const time = ifKnown((milliseconds) => new Date(milliseconds).toISOString().slice(0, 19).replace('T', ' '));

export const position = ifKnown(({ file, offset }) => `${file}:${offset}`);

export const list = (...parts) => parts.filter(Boolean).join(' · ');

export const NANOS = 10n ** 9n;
const MAX_LENGTH = 256;
const MAX_EXPONENT = 1000;
const MAX_BINARY = (2n ** 63n - 1n) * NANOS;

// As in Kubernetes, the digits may be left out, and then mean zero.
const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const POWERS_OF_TEN: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/**
 * The exact amount in billionths, as Kubernetes reads it: rounded away from zero, and capped at 2^63-1 with a binary
 * suffix. Undefined for what is no quantity, is longer than 256 characters, or has an exponent above 1000.
 */
export function quantityNanos(text: string): bigint | undefined {
  const parts = text !== "" && text.length <= MAX_LENGTH ? QUANTITY.exec(text) : null;
  if (!parts) return undefined;
  const [, sign, whole = "", fraction = "", binary, decimal = "", written = "0"] = parts;
  const exponent = POWERS_OF_TEN[decimal] ?? Number(written);
  if (exponent > MAX_EXPONENT) return undefined;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  const shift = Math.max(exponent, -MAX_EXPONENT) + 9 - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  const exact = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const amount = binary && exact > MAX_BINARY ? MAX_BINARY : exact;
  return sign === "-" ? -amount : amount;
}

/** A plain decimal that is the same for equal amounts: `500m` and `0.50` give `0.5`. Undefined if it is no quantity. */
export function canonicalQuantity(text: string): string | undefined {
  const nanos = quantityNanos(text);
  if (nanos === undefined) return undefined;
  const size = nanos < 0n ? -nanos : nanos;
  const fraction = `.${String(size % NANOS).padStart(9, "0")}`.replace(/\.?0*$/, "");
  return `${nanos < 0n ? "-" : ""}${size / NANOS}${fraction}`;
}

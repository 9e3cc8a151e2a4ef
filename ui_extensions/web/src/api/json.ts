/**
 * JSON in which integers keep every digit. One that a `number` would round, such as a 64-bit id, is a `bigint`.
 * Read users' data with `parseJson`, never with `JSON.parse`. `JSON.stringify` writes it back as it was.
 */

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

const INTEGER = /^[+-]?\d+$/;
const LONG_DIGITS = /\d{16}/;

function checkBrowser() {
  if (!("rawJSON" in JSON))
    throw new Error("This browser would round a long number here. Use a newer version.");
}

// A global hook and not a replacer, because libraries call `JSON.stringify` too.
Object.defineProperty(BigInt.prototype, "toJSON", {
  configurable: true,
  value(this: bigint) {
    checkBrowser();
    return JSON.rawJSON(String(this));
  },
});

/** Returns a `number` if that is exact, and the `bigint` otherwise, so that equal integers compare equal. */
export function narrowInteger(integer: bigint): number | bigint {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

export function parseNumber(text: string): number | bigint {
  return INTEGER.test(text.trim()) ? narrowInteger(BigInt(text)) : Number(text);
}

export function parseJson(text: string): unknown {
  // A reviver makes parsing many times slower.
  if (!LONG_DIGITS.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value: unknown, read?: { source: string }) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    checkBrowser();
    return parseNumber(read!.source);
  });
}

// JSON whose whole numbers are `bigint`s, since `JSON.parse` would round a seq past 2^53.

import { parse, stringify } from "lossless-json";
import { MAX_U64 } from "./bytes.js";
import { demand, refusingAs } from "./errors.js";

export type JsonObject = { readonly [member: string]: unknown };

export function parseJson(text: string): unknown {
  return refusingAs("invalid_value", "it is not JSON", () =>
    parse(text, null, {
      parseNumber: (digits) => (/^\d{1,20}$/.test(digits) ? BigInt(digits) : Number(digits)),
      onDuplicateKey: ({ newValue }) => newValue,
    }),
  );
}

export function toJson(value: JsonObject): string {
  return asText(stringify(value));
}

export function asObject(value: unknown): JsonObject {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  demand(isObject, "invalid_value", "expected an object");
  return value as JsonObject;
}

export function asList(value: unknown): readonly unknown[] {
  demand(Array.isArray(value), "invalid_value", "expected a list");
  return value;
}

export function asText(value: unknown): string {
  demand(typeof value === "string", "invalid_value", "expected a string");
  return value;
}

export function asU64(value: unknown): bigint {
  demand(typeof value === "bigint" && value <= MAX_U64, "invalid_value", "expected a whole number");
  return value;
}
